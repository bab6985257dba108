// Rank 0 of a gang.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "launcher/remote/gang.hpp"
#include "launcher/supervisor.hpp"

namespace cogway::launcher {
namespace {

using plan::Role;

// As on one machine, a sidecar that ignores SIGTERM must not delay the step for long.
constexpr Millis kSidecarGrace = 5000;

std::string address_at(int socket, int (*end)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXHOST> text{};
  end(socket, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  std::string_view host = text.data();
  consume(host, "::ffff:");
  return std::string(host);
}

// Returns the port, which is any free one for 0.
int listen_on(int wanted, Fd& listener) {
  const int off = 0;
  const int on = 1;
  listener = Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // The port is in the same place in both families' addresses, and all else is zero.
  sockaddr_in6 address{.sin6_family = static_cast<sa_family_t>(listener ? AF_INET6 : AF_INET),
                       .sin6_port = htons(static_cast<uint16_t>(wanted))};
  if (!listener) listener = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener.get(), any, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), any, &size) != 0)
    system_failure("listen on", "a port");
  return ntohs(address.sin6_port);
}

void append_to(const std::string& path, std::string_view text) {
  const Fd file = try_open(path, O_WRONLY | O_CREAT | O_APPEND);
  if (file) std::ignore = write_all(file.get(), text);
}

class Leader final : public Gang {
 public:
  explicit Leader(const Order& order)
      : order_(order), nodes_(order.roles.size()), port_(listen_on(order.port, listener_)) {
    if (order.start_others.empty()) return;
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    Spawn start{.program = find_program(order.start_others.front()).value_or(order.start_others.front()),
                .argv = order.start_others,
                .environment = caller_environment(),
                .output = STDERR_FILENO,
                .errors = STDERR_FILENO};
    start.argv.push_back(std::format("{}:{}", order.leader.empty() ? host.data() : order.leader, port_));
    starter_ = watch_process(spawn(start));
  }

  std::vector<int> descriptors() const override {
    std::vector<int> all{listener_.get(), starter_.get()};
    for (const Node& node : nodes_) all.push_back(node.line.get());
    return all;
  }

  std::optional<Millis> alarm() const override {
    if (kill_at_) return *kill_at_ - now();
    return words || verdict_ ? std::nullopt : std::optional(born_ + kLongestGathering - now());
  }

  void serve() override {
    while (is_readable(listener_)) admit(Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    for (size_t rank = 1; rank < nodes_.size(); ++rank) {
      if (is_readable(nodes_[rank].line)) hear_from(rank);
    }
    if (is_readable(starter_)) {
      starter_.close();
      if (!words) fail({.ending = Ending::Interrupted, .detail = "its other nodes could not be started"});
    }
    if (!words && !verdict_ && now() - born_ >= kLongestGathering)
      fail({.ending = Ending::Interrupted,
            .detail = "its other nodes did not come within " + format_duration(kLongestGathering)});
    if (kill_at_ && now() >= *kill_at_) {
      kill_at_.reset();
      tell_all(std::string(1, kKill));
    }
    if (!is_ending_) open_gates();
  }

  void stop(const Exit& cause, bool at_once) override {
    judge(cause);
    end_all(at_once);
  }

  std::optional<Exit> conclude(const Exit& own) override {
    if (own.ending == Ending::Succeeded && !is_ending_) kill_at_ = now() + kSidecarGrace;
    if (own.ending != Ending::Succeeded) judge(own);
    end_all(false);
    if (std::ranges::any_of(nodes_, [](const Node& node) { return static_cast<bool>(node.line); }) ||
        (starter_ && words))
      return std::nullopt;
    return own.ending == Ending::Succeeded ? own : verdict_;
  }

 private:
  struct Node {
    Fd line;
    std::string address;
    bool has_succeeded = false;
  };

  static bool is_readable(const Fd& fd) {
    pollfd source{fd.get(), POLLIN, 0};
    return fd && poll(&source, 1, 0) > 0;
  }

  void admit(Fd line) {
    timeval limit{.tv_sec = 2};
    setsockopt(line.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    std::string password(order_.password.size(), '\0');
    recv(line.get(), password.data(), password.size(), MSG_WAITALL);
    const Strings hello =
        password == order_.password ? split(receive_message(line.get()).value_or(""), ' ') : Strings();
    const auto rank = static_cast<size_t>(hello.size() == 2 ? parse_integer(hello[1]).value_or(-1) : -1);
    if (rank >= nodes_.size()) return;
    limit = {};
    setsockopt(line.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    watch_over(line.get());
    if (hello[0] != "join") {
      gates_[hello[0]][rank] = std::move(line);
    } else if (nodes_[rank].address.empty() && !is_ending_) {
      nodes_[0].address = address_at(line.get(), getsockname);
      nodes_[rank].address = address_at(line.get(), getpeername);
      nodes_[rank].line = std::move(line);
      if (std::ranges::none_of(nodes_, [](const Node& node) { return node.address.empty(); }))
        hand_out_words();
    }
  }

  void hand_out_words() {
    LateWords& all = words.emplace();
    for (size_t rank = 0; rank < nodes_.size(); ++rank)
      all[std::format("address-{}", rank)] = nodes_[rank].address;
    std::vector<Fd> holders(order_.port_names.size());  // So that no two names get one port.
    for (size_t i = 0; i < holders.size(); ++i)
      all[order_.port_names[i]] = std::to_string(listen_on(0, holders[i]));
    holders.clear();
    tell_all(kWords + dump(all));
    all["leader"] = std::format("{}:{}", nodes_[0].address, port_);
  }

  void hear_from(size_t rank) {
    Node& node = nodes_[rank];
    const auto message = receive_message(node.line.get());
    const char kind = message ? message->front() : kEnded;
    const std::string_view text = message ? std::string_view(*message).substr(1) : "";
    if (kind == kLogPiece || kind == kMetricsPiece) {
      append_to(kind == kLogPiece ? order_.request.log_path : order_.request.metrics_path, text);
      return;
    }
    if (kind == kEnded) node.line.close();
    Exit exit =
        decode_exit(text).value_or(Exit{.ending = Ending::Interrupted, .detail = "its node was lost"});
    if (exit.ending == Ending::Interrupted) exit.detail += std::format(" (rank {})", rank);
    node.has_succeeded = exit.ending == Ending::Succeeded;
    if (!node.has_succeeded) fail(exit);
  }

  // When one node is taken away, the others' errors may be heard of first, but are not the cause.
  void judge(const Exit& cause) {
    if (!verdict_ || (verdict_->ending == Ending::Failed && cause.ending == Ending::Interrupted))
      verdict_ = cause;
  }

  void fail(const Exit& cause) {
    if (!is_ending_) wanted_signal = kCancelSignal;
    stop(cause, false);
  }

  void end_all(bool at_once) {
    if (!std::exchange(is_ending_, true) || at_once) tell_all(std::string(1, at_once ? kKill : kTerminate));
  }

  void tell_all(const std::string& message) {
    for (const Node& node : nodes_) {
      if (node.line) std::ignore = send_message(node.line.get(), message);
    }
  }

  // The first of the other ranks with this role that has not yet succeeded.
  std::optional<size_t> awaited(Role role) const {
    for (size_t rank = 1; rank < nodes_.size(); ++rank) {
      if (order_.roles[rank] == role && !nodes_[rank].has_succeeded) return rank;
    }
    return std::nullopt;
  }

  void open_gates() {
    for (auto& [name, waiting] : gates_) {
      if (name == "end" ? awaited(Role::Main).has_value() : waiting.size() < nodes_.size()) continue;
      const auto first = name == "start" ? awaited(Role::Before) : std::nullopt;
      for (auto& [rank, line] : waiting) {
        if (!line || first.value_or(rank) != rank) continue;
        std::ignore = send_message(line.get(), "open");
        line.close();
      }
    }
  }

  const Order& order_;
  std::vector<Node> nodes_;
  Fd listener_;
  int port_;
  Fd starter_;
  std::map<std::string, std::map<size_t, Fd>> gates_;
  std::optional<Exit> verdict_;
  std::optional<Millis> kill_at_;
  bool is_ending_ = false;
  Millis born_ = now();
};

}  // namespace

std::unique_ptr<Gang> lead(const Order& order) {
  return std::make_unique<Leader>(order);
}

}  // namespace cogway::launcher
