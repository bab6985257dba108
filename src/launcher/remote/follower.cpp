// A node other than rank 0, and the gates that all nodes wait at.
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.hpp"
#include "launcher/remote/gang.hpp"
#include "launcher/remote/stream.hpp"
#include "launcher/supervisor.hpp"

namespace cogway::launcher {
namespace {

constexpr Millis kCallInterval = 100;

// `address` is HOST:PORT. Gives no socket if nothing answers.
Fd call(const std::string& address, const std::string& password, const std::string& purpose,
        const std::string& rank) {
  const size_t colon = address.rfind(':');
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.substr(0, colon).c_str(), address.substr(colon + 1).c_str(), &hints, &found) != 0)
    return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    Fd line(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    timeval limit{.tv_sec = 2};
    setsockopt(line.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (connect(line.get(), found->ai_addr, found->ai_addrlen) != 0) continue;
    limit = {};
    setsockopt(line.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    watch_over(line.get());
    if (write_all(line.get(), password) && send_message(line.get(), purpose + " " + rank)) return line;
  }
  return {};
}

class Follower final : public Gang {
 public:
  explicit Follower(const Order& order)
      : order_(order),
        log_(order.request.log_path),
        metrics_(order.is_in_image ? order.request.metrics_path : "") {}

  std::vector<int> descriptors() const override { return {line_.get()}; }
  std::optional<Millis> alarm() const override {
    return has_called_ ? std::nullopt : std::optional(kCallInterval);
  }

  void serve() override {
    if (!has_called_) {
      line_ = call(order_.leader, order_.password, "join", std::to_string(order_.rank));
      has_called_ = static_cast<bool>(line_);
      // A scheduler may start this node again when the attempt is over.
      if (now() - born_ > 2 * kLongestGathering || exists(order_.exit_path)) wanted_signal = kKillSignal;
    }
    send_news(true);
    for (pollfd source{line_.get(), POLLIN, 0}; line_ && poll(&source, 1, 0) > 0;) {
      const std::string message = receive_message(line_.get()).value_or("");
      if (message.starts_with(kWords)) {
        (words = Json::parse(message.substr(1)).get<LateWords>())->emplace("leader", order_.leader);
      } else {
        wanted_signal = message.starts_with(kKill) ? kKillSignal : kCancelSignal;
      }
      if (message.empty()) line_.close();
    }
  }

  void stop(const Exit& cause, bool /*at_once*/) override { send(kStopped, encode(cause)); }

  std::optional<Exit> conclude(const Exit& own) override {
    send_news(false);
    send(kEnded, encode(own));
    // Closing with an order unread would reset the connection, and take back what was just sent.
    shutdown(line_.get(), SHUT_WR);
    while (line_ && receive_message(line_.get())) {
    }
    return own;
  }

 private:
  void send(char kind, const std::string& text) {
    if (line_) std::ignore = send_message(line_.get(), kind + text);
  }

  void send_news(bool whole_lines) {
    for (std::string piece; line_ && !(piece = log_.read(whole_lines)).empty();) send(kLogPiece, piece);
    for (std::string piece; line_ && !(piece = metrics_.read(true)).empty();) send(kMetricsPiece, piece);
  }

  const Order& order_;
  Tail log_;
  Tail metrics_;
  Fd line_;
  bool has_called_ = false;
  Millis born_ = now();
};

}  // namespace

std::unique_ptr<Gang> follow(const Order& order) {
  return std::make_unique<Follower>(order);
}

void watch_over(int socket) {
  for (const auto& [level, option, value] : {std::tuple<int, int, int>{SOL_SOCKET, SO_KEEPALIVE, 1},
                                             {IPPROTO_TCP, TCP_NODELAY, 1},
                                             {IPPROTO_TCP, TCP_KEEPIDLE, 30},
                                             {IPPROTO_TCP, TCP_KEEPINTVL, 10},
                                             {IPPROTO_TCP, TCP_USER_TIMEOUT, 120'000}})
    setsockopt(socket, level, option, &value, sizeof value);
}

void add_gates(Order& order, LateWords& words) {
  const auto gate = [&](const char* name) {
    return Strings{fs::read_symlink("/proc/self/exe"), "--gate", words.at("leader"), name,
                   std::to_string(order.rank)};
  };
  const Environment password{{kPasswordVariable, order.password}};
  auto& processes = order.request.processes;
  processes.front().role = plan::Role::Main;
  processes.push_back(
      {.role = plan::Role::Before, .argv = gate("start"), .environment = password, .working_folder = "/"});
  // The outputs are collected only when all ranks have written theirs.
  if (order.rank == 0)
    processes.push_back({.argv = gate("end"), .environment = password, .working_folder = "/"});
  std::string& barrier = words["barrier"] = std::format("{}={}", kPasswordVariable, order.password);
  for (const auto& word : gate("setup")) barrier += " " + shell_quote(word);
  barrier += " || exit";
}

int wait_at_gate(const Strings& arguments) {
  for (const Millis began = now(); now() - began < kLongestGathering; usleep(kCallInterval * 1000)) {
    if (const Fd line =
            call(arguments.at(0), caller_variable(kPasswordVariable), arguments.at(1), arguments.at(2)))
      return receive_message(line.get()) ? 0 : 1;
  }
  return 1;
}

}  // namespace cogway::launcher
