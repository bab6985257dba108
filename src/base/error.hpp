#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/format.hpp"

namespace cogway {

// Whose fault a problem is: the file and its parameters, or the machine that should run it.
enum class Blame { Input, Environment };

// A problem that the user can act on. The message gives the place, the cause and the fix.
class Error : public std::runtime_error {
 public:
  Error(Blame blame, const std::string& message) : std::runtime_error(message), blame_(blame) {}
  Blame blame() const { return blame_; }

 private:
  Blame blame_;
};

// What was asked for by name or id is not there.
struct NotFound : Error {
  template <typename... Args>
  explicit NotFound(std::format_string<Args...> format, Args&&... args)
      : Error(Blame::Input, std::format(format, std::forward<Args>(args)...)) {}
};

// The state cannot be read or written. Unlike an Error, it never becomes a step's failure.
struct StateFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Unwinds a long wait, such as a digest or an install, after Ctrl-C.
struct Interrupted : std::exception {};

template <typename... Args>
[[noreturn]] void bad_input(std::format_string<Args...> format, Args&&... args) {
  throw Error(Blame::Input, std::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void bad_environment(std::format_string<Args...> format, Args&&... args) {
  throw Error(Blame::Environment, std::format(format, std::forward<Args>(args)...));
}

// Reports errno: "cannot <action> <subject>: <cause>".
[[noreturn]] void system_failure(std::string_view action, std::string_view subject);

enum class Severity { Error, Warning, Note };

struct Finding {
  Severity severity;
  Blame blame;
  std::string step;
  std::string message;
};

// Gathers problems so that they can all be reported at once. A message is kept for its first step only.
class Findings {
 public:
  void add(Finding finding);
  void error(const Error& error, std::string step = {});
  void warn(Blame blame, std::string step, std::string message);
  void note(Blame blame, std::string step, std::string message);

  // Runs `check`, turning an Error into a finding. Returns whether it passed.
  template <typename Check>
  bool attempt(const std::string& step, Check&& check) {
    try {
      std::forward<Check>(check)();
      return true;
    } catch (const Error& failure) {
      error(failure, step);
      return false;
    }
  }

  bool has_errors() const { return errors_ > 0; }
  // Past this many errors, looking for more only delays the answer.
  bool is_full() const { return errors_ >= kMaxErrors; }
  // A line for each error.
  std::string errors_text() const;
  const std::vector<Finding>& all() const { return findings_; }

 private:
  static constexpr size_t kMaxErrors = 50;
  std::vector<Finding> findings_;
  std::unordered_set<std::string> messages_;
  size_t errors_ = 0;
};

std::string_view name_of(Severity severity);
std::string_view name_of(Blame blame);

}  // namespace cogway
