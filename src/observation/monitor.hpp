#pragma once

#include <functional>
#include <mutex>
#include <semaphore>

#include "observation/system_calls.hpp"

namespace cogway::observation {

// Observes the file accesses of the processes that this process starts through it.
//
// One thread has the seccomp filter and only starts processes, which inherit it. So the filter is installed
// once for any number of steps, and the rest of this process is unaffected. A second thread answers the
// calls.
class Monitor {
 public:
  // The monitor of this process, which lasts until it exits. Null if the kernel or a sandbox forbids one.
  static Monitor* get_instance();

  // Whether setuid programs cannot gain their privileges in observed processes.
  bool disables_setuid() const { return filter_.disables_setuid; }

  struct Options {
    bool is_inside_container = false;
    bool can_use_setuid = true;  // If it were not observed.
    // Kills the step, which is about to do something that does not work under observation.
    std::function<void()> kill_step;
  };

  void begin(const Scope& scope, Options options);
  // Calls `start`, which starts one process, on the filtered thread. Until that process executes a program
  // other than bubblewrap, its calls are set-up and are not recorded.
  pid_t start_process(const std::function<pid_t()>& start);
  // A forked interpreter is about to enter `count` namespaces of Cogway's, which hide nothing.
  void expect_namespace_changes(int count);

  struct Result {
    AccessList list;
    bool is_complete = false;
  };
  // All observed processes must have ended.
  Result finish();

 private:
  Monitor() = default;

  void run_filtered_thread();
  void answer_calls();
  void handle_call(const seccomp_notif& notification);
  bool is_setup_call(pid_t pid, const SystemCall& call);

  InstalledFilter filter_;
  std::string own_executable_;
  std::function<void()> task_;
  std::binary_semaphore filter_installed_{0};
  std::binary_semaphore task_ready_{0};
  std::binary_semaphore task_done_{0};

  std::mutex mutex_;  // For the rest.
  std::optional<Recorder> recorder_;
  Options options_;
  size_t started_process_count_ = 0;
  std::set<pid_t> executing_processes_;  // Those of them that have ended their set-up.
  int expected_namespace_change_count_ = 0;
  bool must_run_unobserved_ = false;
  bool is_suspended_ = false;
};

}  // namespace cogway::observation
