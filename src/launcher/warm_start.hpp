#pragma once

#include <list>
#include <set>

#include "launcher/request.hpp"
#include "observation/monitor.hpp"

namespace cogway::launcher {

// Forks Python components from interpreters that have imported KFP's executor and nothing else.
// python/warm_start.py is the other side, and docs/running.md has the rules.
class WarmStarter {
 public:
  explicit WarmStarter(std::string_view shim) : shim_(shim) {}

  // 0 if it must start cold. Otherwise the process is an interpreter's child, so its end comes as news.
  // `monitor` may be null, but must be the same in all calls.
  pid_t start(const Process& process, const Fd& output, observation::Monitor* monitor);
  // Becomes readable with that news; -1 if none is awaited.
  int descriptor() const { return step_ != 0 ? interpreters_.front().socket.get() : -1; }
  // The step's status, if that is the news. Should its interpreter die, the step becomes our own child.
  std::optional<int> hear();

  // Frees the memory of all but the one whose step is running.
  void dismiss_idle();
  // One that somebody has stopped could not tell of its step's end.
  void wake() const;

  // To be told of each child that is reaped.
  void forget(pid_t child);
  std::set<pid_t> interpreters() const;
  // Given that this process has children: whether one of them is no interpreter.
  bool has_other_children() const;

 private:
  struct Interpreter {
    Environment environment;
    pid_t id = 0;  // 0 once it is reaped.
    Fd socket;
    Fd output;  // Of its start-up, which must be silent.

    Interpreter(Environment variables, const std::string& folder, std::string_view shim,
                observation::Monitor* monitor);
    Interpreter(const Interpreter&) = delete;
    Interpreter& operator=(const Interpreter&) = delete;
    ~Interpreter();

    bool is_ready();
    pid_t begin(const std::vector<int>& files);
    std::optional<std::string> receive(int patience);
  };

  Interpreter* provide(const Environment& environment, const std::string& folder,
                       observation::Monitor* monitor);

  std::string_view shim_;
  std::list<Interpreter> interpreters_;  // The latest used comes first.
  std::set<std::string> unfit_;          // The PATHs whose Python has refused.
  pid_t step_ = 0;                       // The one whose end is awaited.
};

}  // namespace cogway::launcher
