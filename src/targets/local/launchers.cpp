#include "targets/local/launchers.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "base/hash.hpp"
#include "launcher/launcher.hpp"
#include "launcher/record.hpp"
#include "launcher/supervisor.hpp"

namespace cogway::targets::local {
namespace {

// For an adopted launcher that has not yet written its id, or a kernel that cannot watch processes.
constexpr Millis kBlindInterval = 100;

}  // namespace

Launchers::Launchers(std::string scratch_root) : scratch_root_(std::move(scratch_root)) {}

Launchers::~Launchers() {
  // Idle launchers remove their folders as they go, which the caller may be about to do too.
  std::vector<pid_t> leaving;
  leaving.reserve(idle_.size());
  for (const int socket : idle_) leaving.push_back(own_[socket].pid);
  own_.clear();
  for (const pid_t pid : leaving) wait_for_exit(pid);
}

void Launchers::watch(int fd) {
  if (!events_) {
    events_ = Fd(epoll_create1(EPOLL_CLOEXEC));
    if (interrupt_fd() >= 0) watch(interrupt_fd());
  }
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  if (fd >= 0 && epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
    system_failure("watch", "a launcher");
}

void Launchers::wake_at(int fd) {
  if (wakers_.insert(fd).second) watch(fd);
}

const Scratch& Launchers::next_scratch() {
  if (idle_.empty()) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      system_failure("start", "a launcher");
    Own launcher{.socket = Fd(ends[0])};
    const Fd their_end(ends[1]);
    const std::string name = random_hex(12);
    launcher.scratch = {scratch_root_ + "/" + name,
                        fs::canonical(fs::temp_directory_path()) / ("cogway-" + name)};
    launcher.pid = spawn({.program = "/proc/self/exe",
                          .argv = {launcher::kProcessName},
                          .environment = {{"PATH", caller_variable("PATH")},
                                          {kClockOffsetVariable, std::to_string(get_clock_offset())}},
                          .folder = "/",
                          .input = their_end.get(),
                          .own_session = true,
                          .blocked_signals = launcher::launcher_signals()});
    watch(ends[0]);
    own_[ends[0]] = std::move(launcher);
    idle_.push_back(ends[0]);
  }
  return own_[idle_.back()].scratch;
}

void Launchers::submit(const launcher::Request& request) {
  const int socket = idle_.back();
  idle_.pop_back();
  Own& launcher = own_[socket];
  launcher.token = request.traces.attempt;
  launcher.record_path = request.record_path;
  busy_[launcher.token] = socket;
  if (!launcher::send_message(socket, encode(request))) hear_from(socket);
}

void Launchers::adopt(const std::string& token, const std::string& record_path) {
  Adopted adopted{.record_path = record_path};
  if (!look_at(token, adopted)) adopted_[token] = std::move(adopted);
}

bool Launchers::look_at(const std::string& token, Adopted& adopted) {
  // In this order, a held lock proves that the process being watched is still the launcher.
  if (!adopted.end) {
    adopted.pid = launcher::launcher_of(adopted.record_path);
    if (adopted.pid > 0) adopted.end = watch_process(adopted.pid);
    watch(adopted.end.get());
  }
  if (auto exit = launcher::settle(adopted.record_path)) {
    ended_.push_back({token, std::move(*exit)});
    return true;
  }
  if (adopted.pid > 0 && adopted.pending_signal != 0)
    kill(adopted.pid, std::exchange(adopted.pending_signal, 0));
  return false;
}

void Launchers::cancel(const std::string& token, bool at_once) {
  const int signal = at_once ? launcher::kKillSignal : launcher::kCancelSignal;
  if (const auto busy = busy_.find(token); busy != busy_.end()) {
    Own& launcher = own_[busy->second];
    // The signal may arrive after its attempt has ended, so it must get no other.
    launcher.was_signaled = true;
    kill(launcher.pid, signal);
  } else if (const auto adopted = adopted_.find(token); adopted != adopted_.end()) {
    adopted->second.pending_signal = signal;
    if (look_at(token, adopted->second)) adopted_.erase(adopted);
  }
}

void Launchers::hear_from(int socket) {
  Own& launcher = own_[socket];
  const auto reply = launcher::receive_message(socket);
  const std::string token = std::exchange(launcher.token, "");
  const std::string record_path = launcher.record_path;
  busy_.erase(token);
  if (reply && reply->starts_with(launcher::kStaying) && !launcher.was_signaled) {
    idle_.push_back(socket);
  } else {
    dismiss(socket);
  }
  if (token.empty()) return;
  if (auto exit = reply ? launcher::decode_exit(std::string_view(*reply).substr(1)) : std::nullopt) {
    ended_.push_back({token, std::move(*exit)});
  } else {
    adopt(token, record_path);
  }
}

void Launchers::dismiss(int socket) {
  dismissed_.push_back(own_[socket].pid);
  std::erase(idle_, socket);
  own_.erase(socket);
  std::erase_if(dismissed_, [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
}

std::vector<Ended> Launchers::wait(std::optional<Millis> timeout) {
  watch(-1);
  Millis longest = ended_.empty() ? std::clamp<Millis>(timeout.value_or(INT32_MAX), 0, INT32_MAX) : 0;
  if (std::ranges::any_of(adopted_, [](const auto& entry) { return !entry.second.end; })) {
    longest = std::min(longest, kBlindInterval);
  }
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(events_.get(), events.data(), events.size(), static_cast<int>(longest));
  bool is_adopted_news = count == 0;
  for (int i = 0; i < count; ++i) {
    const int fd = events.at(static_cast<size_t>(i)).data.fd;
    if (fd == interrupt_fd()) {
      eventfd_t ignored = 0;
      eventfd_read(fd, &ignored);
    } else if (own_.contains(fd)) {
      hear_from(fd);
    } else if (!wakers_.contains(fd)) {
      is_adopted_news = true;
    }
  }
  for (auto entry = adopted_.begin(); entry != adopted_.end();) {
    const bool has_ended = (is_adopted_news || !entry->second.end) && look_at(entry->first, entry->second);
    entry = has_ended ? adopted_.erase(entry) : std::next(entry);
  }
  return std::exchange(ended_, {});
}

}  // namespace cogway::targets::local
