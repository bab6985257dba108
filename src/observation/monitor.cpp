#include "observation/monitor.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

namespace cogway::observation {
namespace {

// From Linux 6.6: the caller and the observer then hand one CPU back and forth, which is several times
// faster.
constexpr unsigned long kSetNotificationFlags = SECCOMP_IOW(4, uint64_t);
constexpr uint64_t kSynchronousWakeUp = 1;

}  // namespace

Monitor* Monitor::get_instance() {
  static Monitor* const instance = []() -> Monitor* {
    static auto* const monitor = new Monitor;  // Its threads outlive main().
    monitor->own_executable_ = get_executable(getpid());
    std::thread(&Monitor::answer_calls, monitor).detach();
    std::thread(&Monitor::run_filtered_thread, monitor).detach();
    monitor->task_done_.acquire();
    return monitor->filter_.listener ? monitor : nullptr;
  }();
  return instance;
}

void Monitor::run_filtered_thread() {
  filter_ = install_filter();
  filter_installed_.release();
  task_done_.release();
  while (filter_.listener) {
    task_ready_.acquire();
    task_();
    task_done_.release();
  }
}

void Monitor::answer_calls() {
  filter_installed_.acquire();
  const int listener = filter_.listener.get();
  if (listener < 0) return;
  ioctl(listener, kSetNotificationFlags, kSynchronousWakeUp);
  for (;;) {
    seccomp_notif notification{};
    // It fails if the caller has been interrupted meanwhile.
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) != 0) continue;
    try {
      handle_call(notification);
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      if (recorder_) recorder_->mark_incomplete();
    }
    seccomp_notif_resp response{.id = notification.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
  }
}

void Monitor::handle_call(const seccomp_notif& notification) {
  const auto pid = static_cast<pid_t>(notification.pid);
  const SystemCall call = decode_system_call(notification);
  if (call.kind == SystemCall::Kind::ChildHandler) return enable_restart_in_shell(notification);
  if (call.kind == SystemCall::Kind::Irrelevant) return;

  const std::scoped_lock lock(mutex_);
  if (!recorder_ || is_setup_call(pid, call)) return;
  if (call.kind == SystemCall::Kind::IntervalTimer ||
      (call.operation == Operation::Execute && filter_.disables_setuid && options_.can_use_setuid &&
       grants_privileges(pid, call.path))) {
    must_run_unobserved_ = true;
    return options_.kill_step();
  }
  if (call.kind == SystemCall::Kind::Connection) return recorder_->record_connection();
  is_suspended_ = is_suspended_ || call.kind == SystemCall::Kind::MountChange;
  if (is_suspended_ || call.kind == SystemCall::Kind::Unobservable) return recorder_->mark_incomplete();
  if (call.kind == SystemCall::Kind::Path && !call.other_path.empty())
    recorder_->record(pid, call.other_operation, call.other_path);
  recorder_->record(pid, call.operation, call.path);
  if (call.kind == SystemCall::Kind::Link) recorder_->record_link(call.path, call.other_path);
}

bool Monitor::is_setup_call(pid_t pid, const SystemCall& call) {
  if (call.kind == SystemCall::Kind::MountChange && expected_namespace_change_count_ > 0) {
    --expected_namespace_change_count_;
    return true;
  }
  if (executing_processes_.size() >= started_process_count_) return false;
  const std::string executable = get_executable(pid);
  if (!executable.empty() && executable != own_executable_ && !executable.ends_with("/bwrap")) return false;
  if (call.operation != Operation::Execute) return true;
  if (call.path.ends_with("/bwrap")) return true;
  executing_processes_.insert(pid);  // It may try several directories of PATH.
  return false;
}

void Monitor::begin(const Scope& scope, Options options) {
  const std::scoped_lock lock(mutex_);
  recorder_.emplace(scope, options.is_inside_container);
  options_ = std::move(options);
  started_process_count_ = 0;
  executing_processes_.clear();
  expected_namespace_change_count_ = 0;
  must_run_unobserved_ = is_suspended_ = false;
}

pid_t Monitor::start_process(const std::function<pid_t()>& start) {
  {
    const std::scoped_lock lock(mutex_);
    ++started_process_count_;
  }
  pid_t pid = 0;
  std::exception_ptr failure;
  task_ = [&] {
    try {
      pid = start();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  task_ready_.release();
  task_done_.acquire();
  if (failure) std::rethrow_exception(failure);
  return pid;
}

void Monitor::expect_namespace_changes(int count) {
  const std::scoped_lock lock(mutex_);
  expected_namespace_change_count_ += count;
}

Monitor::Result Monitor::finish() {
  const std::scoped_lock lock(mutex_);
  Result result{recorder_->finish(), recorder_->is_complete()};
  result.list.must_run_unobserved = must_run_unobserved_;
  recorder_.reset();
  return result;
}

}  // namespace cogway::observation
