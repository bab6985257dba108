#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/call.hpp"

namespace cogway::engine {

// How a step, a group of steps or the run ended.
struct Outcome {
  plan::State state = plan::State::Succeeded;
  plan::Values outputs;
  std::string error;
  // Stands for the executions that gave this result; nothing if they are not known yet.
  std::optional<uint64_t> executions = 0;
  std::vector<std::pair<std::string, std::string>>
      failed_steps;  // The first few, by path, with their errors.
};

// A step that is not needed for longer than `delay` from now.
struct Dismissal {
  std::string path;
  Millis delay;
};

// A step that ended without being handed out, or a group that could not begin.
struct Notice {
  std::string path;
  const plan::Task* task;
  plan::State state;
  std::string reason;
  bool is_certain;
  const plan::Task* cause = nullptr;  // The task that was passed over: it, or a group around it.
};

struct LoopProgress {
  std::string path;
  size_t finished;
  size_t total;
};

// A run as a state machine, without I/O, clock or threads. The caller pulls steps as it has room for
// them, so loops expand no faster than they run.
class Engine {
 public:
  // For previews: once loops have used up `iteration_budget`, each runs once, on an unknown item.
  Engine(const plan::Plan& plan, const plan::RunFacts& run, plan::Values inputs,
         size_t iteration_budget = SIZE_MAX);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // The next step that can start, if any.
  std::optional<plan::Call> next();
  // Reports on a step that next() handed out.
  void finish(const std::string& path, Outcome outcome);
  // No further step is handed out; those that are out must still be finished.
  void cancel() { canceled_ = true; }

  // Set once next() has nothing more to give and every step has finished.
  const std::optional<Outcome>& result() const { return result_; }
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }
  std::vector<Dismissal> take_dismissals() { return std::exchange(dismissals_, {}); }
  std::vector<LoopProgress> loops(size_t most) const;

 private:
  struct Scope;
  struct Node;
  struct Group;
  // One use of a task: the node itself, or an iteration of it.
  struct Instance {
    Node* node;
    size_t index;
  };

  std::optional<plan::Call> activate(Node& node);
  // Ends a task that may not start, and returns whether it did.
  bool hold_back(Node& node);
  std::optional<plan::Call> begin(Instance instance, plan::Call call);
  std::optional<plan::Call> iterate();
  void open_scope(Scope& scope);
  void close_scope(Scope& scope);
  void end_instance(Instance instance, Outcome outcome);
  void end_node(Node& node, Outcome outcome);
  void pass_over(Node& node, plan::State state, const std::string& reason);
  void dismiss_servants(const Scope& scope);
  void notice_steps(const plan::Task& task, const std::string& path, const Notice& like);

  const plan::RunFacts& run_;
  size_t iteration_budget_;
  plan::Task root_task_;
  std::unique_ptr<Scope> root_;
  std::deque<Node*> ready_;
  std::vector<Scope*> finished_scopes_;  // A queue rather than calls, since a recursion nests deeply.
  std::vector<Node*> open_loops_;        // Loops that may start an iteration, innermost last.
  std::list<const Group*> live_loops_;
  std::unordered_map<std::string, Instance> handed_out_;
  std::vector<Notice> notices_;
  std::vector<Dismissal> dismissals_;
  std::optional<Outcome> result_;
  size_t recursions_ = 0;
  bool canceled_ = false;
  bool fails_fast_;
  bool has_failure_ = false;
};

}  // namespace cogway::engine
