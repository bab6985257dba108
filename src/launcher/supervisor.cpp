#include "launcher/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "container_init/protocol.hpp"
#include "launcher/attempt_observer.hpp"
#include "launcher/guard.hpp"
#include "launcher/named_log.hpp"
#include "launcher/process_tree.hpp"
#include "launcher/warm_start.hpp"
#include "launcher/watcher.hpp"

namespace cogway::launcher {
namespace {

constexpr Millis kNever = INT64_MAX;
// A killed process may have forked meanwhile, so the kill is repeated.
constexpr Millis kKillInterval = 50;
// How long a container's engine gets to act on a kill.
constexpr Millis kEnginePatience = 15'000;
// Short, since a sidecar that ignores SIGTERM delays every step that has it.
constexpr Millis kSidecarGrace = 5000;
// Timers stand still while a machine sleeps, so the clock is looked at again this often.
constexpr Millis kLongestSleep = 60'000;

// Beside a step that takes this long, the next one's cold start is nothing.
constexpr Millis kLongRound = 3000;

Millis or_never(Millis deadline) {
  return deadline > 0 ? deadline : kNever;
}

}  // namespace

struct Child {
  const Process& process;
  NamedLog log;
  pid_t id = 0;  // 0 once it has ended.
  Fd output;
  Fd orders;

  bool copy_output() {
    std::array<char, 65536> buffer;
    const ssize_t count = read(output.get(), buffer.data(), buffer.size());
    if (count > 0) log.write({buffer.data(), static_cast<size_t>(count)});
    if (count == 0) output.close();
    return count > 0;
  }

  void order(std::string_view bytes) {
    if (orders && !write_all(orders.get(), bytes)) orders.close();
  }

  void start(WarmStarter* warm_starter, const AttemptObserver* observer) {
    observation::Monitor* monitor =
        observer == nullptr || process.is_container() ? nullptr : observer->get_monitor();
    const auto path = process.environment.find("PATH");
    const auto program = find_program(
        process.argv.at(0), path == process.environment.end() ? "" : path->second, process.working_folder);
    if (!program)
      bad_environment("cannot start {}: no such program on this machine", excerpt(process.argv[0]));
    Pipe pipe;
    output = std::move(pipe.reader);
    if (warm_starter != nullptr && process.may_start_warm && observer != nullptr &&
        !observer->needs_cold_start()) {
      id = warm_starter->start(process, pipe.writer, monitor);
      if (id != 0) return;
    }
    Spawn command{
        .program = *program,
        .argv = process.argv,
        .environment = process.environment,
        // With mounts, the folder may only exist among those, and is entered once they are in place.
        .folder = process.mounts.empty() ? process.working_folder : "/",
        .output = pipe.writer.get(),
        .errors = pipe.writer.get(),
        .own_session = true};
    std::optional<Pipe> to_init;
    if (process.is_container()) {
      command.input = to_init.emplace().reader.get();
    } else if (!process.guard.covers.empty()) {
      command.before_exec = [this] { enter_guard(process.guard); };
    }
    id = monitor == nullptr ? spawn(command) : monitor->start_process([&] { return spawn(command); });
    if (!to_init) return;
    to_init->reader.close();
    orders = std::move(to_init->writer);
    order((observer == nullptr ? "" : observer->make_container_fields(process)) + process.container_orders);
  }
};

// Processes that run at the same time.
class Supervisor::Round {
 public:
  Round(Supervisor& owner, Millis deadline)
      : owner_(owner), request_(owner.request_), deadline_(or_never(deadline)) {}

  Supervised run(const std::vector<const Process*>& processes, const AttemptObserver* observer) {
    has_host_process_ = !std::ranges::all_of(processes, &Process::is_container);
    // Orphans come to us, so that none escapes. A container engine's helpers must be left to outlive us.
    prctl(PR_SET_CHILD_SUBREAPER, has_host_process_ ? 1 : 0);
    // The launcher runs its own helpers this way too.
    const auto is_among_them = [&](const Process& own) {
      return own.role != plan::Role::Before && std::ranges::count(processes, &own) > 0;
    };
    if (!request_.metrics_path.empty() && std::ranges::any_of(request_.processes, is_among_them))
      watcher_.emplace(request_, owner_.log_);
    children_.reserve(processes.size());
    try {
      for (const Process* process : processes)
        children_.emplace_back(Child{*process, {owner_.log_, process->name, request_.secrets}})
            .start(warm_starter_, observer);
    } catch (const Error& error) {
      result_.stop = Exit{.detail = error.what()};
      end_all(0);
    }
    if (watcher_ && warm_starter_ != nullptr)
      watcher_->sampler().focus(warm_starter_->interpreters(), children_.front().id);
    for (bool is_alive = children_.front().id != 0; is_alive;) {
      is_alive = !wait() || reap();
      if (is_alive) keep_time();
      if (is_alive && is_watching()) watcher_->look();
      if (warm_starter_ != nullptr && now() - began_ > kLongRound) warm_starter_->dismiss_idle();
    }
    for (auto& child : children_) {
      // A process outside the tree could hold the pipe open, so this takes only what is there.
      if (child.output) fcntl(child.output.get(), F_SETFL, O_NONBLOCK);
      while (child.output && child.copy_output()) {
      }
      child.log.write("", true);
    }
    if (watcher_) watcher_->finish();
    return result_;
  }

 private:
  bool is_watching() const { return watcher_ && !is_ending_; }

  int warm_news() const { return warm_starter_ != nullptr ? warm_starter_->descriptor() : -1; }

  // Returns whether a process may have ended.
  bool wait() {
    std::vector<pollfd> sources;
    sources.reserve(children_.size() + 2);
    for (const auto& child : children_) sources.push_back({child.output.get(), POLLIN, 0});
    sources.push_back({warm_news(), POLLIN, 0});
    sources.push_back({owner_.signal_fd_, POLLIN, 0});
    Millis alarm = is_ending_ ? kill_at_ : std::min(deadline_, or_never(request_.run_deadline));
    if (is_watching()) alarm = std::min(alarm, watcher_->due());
    poll(sources.data(), sources.size(),
         alarm == kNever ? -1 : static_cast<int>(std::clamp<Millis>(alarm - now(), 0, kLongestSleep)));
    for (size_t i = 0; i < children_.size(); ++i) {
      if (sources[i].revents != 0) children_[i].copy_output();
    }
    const bool has_warm_news = sources[children_.size()].revents != 0;
    if (has_warm_news) {
      if (const auto status = warm_starter_->hear()) on_end(children_.front(), *status);
    }
    if (sources.back().revents == 0) return has_warm_news;
    owner_.read_signals();
    heed_stop();
    return true;
  }

  // Returns whether any process is left.
  bool reap() {
    int raw = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &raw, WNOHANG)) > 0) {
      const auto child = std::ranges::find(children_, ended, &Child::id);
      if (child != children_.end()) on_end(*child, WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw));
      if (warm_starter_ != nullptr) warm_starter_->forget(ended);
    }
    if (warm_starter_ != nullptr) warm_starter_->wake();
    return warm_news() >= 0 ||
           (ended == 0 && (warm_starter_ == nullptr || warm_starter_->has_other_children()));
  }

  void on_end(Child& child, int status) {
    child.id = 0;
    const auto is_awaited = [](const Child& other) {
      return other.id != 0 && other.process.role != plan::Role::Beside;
    };
    const bool is_last = std::ranges::none_of(children_, is_awaited);
    if (!is_ending_ && status != 0) {
      result_.status = status;
      result_.name = child.process.name;
      if (!is_last) end_all(request_.grace);
    }
    // As in a container, what the commands leave behind ends with them. A sidecar may flush first.
    const bool has_sidecar = std::ranges::any_of(children_, [](const Child& other) { return other.id != 0; });
    if (is_last && !is_ending_) end_all(has_sidecar ? std::min(request_.grace, kSidecarGrace) : 0);
  }

  void heed_stop() {
    if (owner_.stop_ && !is_ending_) {
      result_.stop = owner_.stop_;
      end_all(request_.grace);
    }
    if (owner_.must_kill_ && !is_killing_) end_all(0);
  }

  void keep_time() {
    if (now() >= deadline_)
      owner_.order_stop(Ending::Failed, std::format("it ran past its time limit of {}",
                                                    format_duration(request_.time_limit)));
    owner_.check_run_deadline();
    heed_stop();
    if (now() < kill_at_) return;
    const bool asks_engines =
        !std::exchange(is_killing_, true) &&
        std::ranges::any_of(children_, [](const Child& child) { return child.id != 0 && child.orders; });
    if (asks_engines) {
      tell_all(container_init::kKill, SIGKILL);
    } else {
      signal_descendants(SIGKILL, {});
    }
    kill_at_ = now() + (asks_engines ? kEnginePatience : kKillInterval);
  }

  void end_all(Millis grace) {
    is_ending_ = true;
    deadline_ = kNever;
    kill_at_ = std::min(kill_at_, now() + grace);
    if (grace > 0) tell_all(container_init::kTerminate, SIGTERM);
  }

  void tell_all(char order, int signal) {
    std::set<pid_t> engine_clients;
    for (auto& child : children_) {
      child.order({&order, 1});
      if (child.id != 0 && child.process.is_container()) engine_clients.insert(child.id);
    }
    if (has_host_process_) signal_descendants(signal, std::move(engine_clients));
  }

  Supervisor& owner_;
  const Request& request_;
  WarmStarter* warm_starter_ = owner_.warm_starter_;
  Millis began_ = now();
  Millis deadline_;
  std::vector<Child> children_;
  std::optional<Watcher> watcher_;
  bool has_host_process_ = false;
  bool is_ending_ = false;
  bool is_killing_ = false;
  Millis kill_at_ = kNever;
  Supervised result_;
};

Supervised Supervisor::run(const std::vector<const Process*>& processes, Millis deadline,
                           const AttemptObserver* observer) {
  read_signals();
  return stop_ ? Supervised{.stop = stop_} : Round(*this, deadline).run(processes, observer);
}

void Supervisor::pause(Millis duration) {
  pollfd signals{signal_fd_, POLLIN, 0};
  poll(&signals, 1, static_cast<int>(duration));
  read_signals();
  check_run_deadline();
}

void Supervisor::read_signals() {
  for (signalfd_siginfo received{}; read(signal_fd_, &received, sizeof received) > 0;) {
    const auto number = static_cast<int>(received.ssi_signo);
    if (number == SIGCHLD) continue;
    was_signaled_ = true;
    must_kill_ = must_kill_ || number == kKillSignal;
    if (number == kCancelSignal || number == kKillSignal) {
      order_stop(Ending::Canceled, "the run was canceled");
    } else {
      order_stop(Ending::Interrupted, "it was preempted");
    }
  }
}

void Supervisor::check_run_deadline() {
  if (now() >= or_never(request_.run_deadline)) order_stop(Ending::Canceled, "the run passed its time limit");
}

void Supervisor::order_stop(Ending ending, std::string detail) {
  if (!stop_) stop_ = Exit{.ending = ending, .detail = std::move(detail)};
}

const std::vector<int>& launcher_signals() {
  static const std::vector<int> signals{SIGCHLD, SIGTERM, SIGINT, SIGHUP, kCancelSignal, kKillSignal};
  return signals;
}

}  // namespace cogway::launcher
