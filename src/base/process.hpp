#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"

namespace cogway {

using Environment = std::map<std::string, std::string>;

Environment caller_environment();
// Empty if it is unset.
std::string caller_variable(const std::string& name);

// Searches a PATH-like list. A name with a slash is taken from `folder`.
std::optional<std::string> find_program(const std::string& name, const std::string& search_path,
                                        const std::string& folder = ".");
std::optional<std::string> find_program(const std::string& name);

struct Spawn {
  std::string program;
  Strings argv;
  Environment environment;
  std::string folder;  // Empty: ours.
  int input = -1;      // Each of these is /dev/null if left out.
  int output = -1;
  int errors = -1;
  bool own_session = false;
  std::vector<int> blocked_signals;
  // Runs in the child, which then costs a whole fork. It may throw.
  std::function<void()> before_exec;
};

// The child starts with default signal handling, whatever ours is.
pid_t spawn(const Spawn& request);

// The status as a shell gives it: the exit code, or 128 plus the signal.
int wait_for_exit(pid_t child);

struct Finished {
  int status = 0;
  std::string output;
  std::string errors;

  // The end of `errors`, indented to follow a message.
  std::string complaint() const;
};

using LineHandler = std::function<void(std::string_view)>;

// Runs a helper program to its end, telling `on_error_line` of its progress. Ctrl-C ends it.
Finished run_program(const Strings& argv, const Environment& environment,
                     const LineHandler& on_error_line = {});

// A descriptor that becomes readable when the process ends; invalid if it has already gone.
Fd watch_process(pid_t pid);

sigset_t signal_set(const std::vector<int>& signals);

// SIGINT, and SIGUSR1 from `cogway cancel`, are counted rather than fatal from this call on.
void catch_interrupts();
int interrupt_count();
// Becomes readable at each interrupt; -1 before catch_interrupts.
int interrupt_fd();
void throw_if_interrupted();

}  // namespace cogway
