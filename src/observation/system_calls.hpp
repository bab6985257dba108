#pragma once

#include <linux/seccomp.h>

#include <optional>
#include <string>

#include "base/files.hpp"
#include "observation/recorder.hpp"

// The system calls that are observed: the seccomp filter that selects them, and what their arguments mean.
namespace cogway::observation {

struct InstalledFilter {
  Fd listener;  // Invalid if the kernel or a sandbox forbids the filter.
  // The kernel gives a filter to an unprivileged thread only if it renounces setuid programs.
  bool disables_setuid = false;
};

// Affects the calling thread and the processes that it starts, and no other thread.
InstalledFilter install_filter();

struct SystemCall {
  enum class Kind {
    Path,
    Link,  // `other_path` is the target of a new symbolic link at `path`.
    Connection,
    ChildHandler,   // It installs a handler for SIGCHLD.
    IntervalTimer,  // Its signals would interrupt calls that wait for the observer.
    Unobservable,   // Its arguments cannot be read, or it lets later accesses bypass the filter.
    MountChange,    // After it, paths may mean something else, and inspecting them may block.
    Irrelevant,
  };

  Kind kind = Kind::Irrelevant;
  Operation operation = Operation::Probe;
  std::string path;
  // For a rename or a hard link, the source.
  Operation other_operation = Operation::Probe;
  std::string other_path;
};

// The calling thread must be blocked in `notification`.
SystemCall decode_system_call(const seccomp_notif& notification);

// A signal that arrives while a call waits for the observer fails that call with EINTR, unless its handler
// has SA_RESTART. Small shells omit that for SIGCHLD, and would take the failure for a missing file. They
// wait in sigsuspend, so the flag changes nothing else for them.
void enable_restart_in_shell(const seccomp_notif& notification);

// Whether executing `path` would give the process `pid` privileges that it lacks.
bool grants_privileges(pid_t pid, const std::string& path);

// The file that `pid` executes; empty if it cannot be seen.
std::string get_executable(pid_t pid);

}  // namespace cogway::observation
