#include "engine/engine.hpp"

#include "base/error.hpp"
#include "engine/inputs.hpp"
#include "engine/scope.hpp"

namespace cogway::engine {

using plan::Call;
using plan::State;

namespace {

constexpr size_t kMostRecursions = 10'000;

}  // namespace

Engine::Engine(const plan::Plan& plan, const plan::RunFacts& run, plan::Values inputs,
               size_t iteration_budget)
    : run_(run),
      iteration_budget_(iteration_budget),
      root_(std::make_unique<Scope>()),
      fails_fast_(plan.fails_fast) {
  root_task_.name = plan.name;
  root_task_.component = plan.root;
  for (auto& [name, value] : inputs)
    root_task_.bindings.push_back({.name = name, .constant = {.constant = value}});
  root_->call = {.task = &root_task_, .run = &run_};
  bind_inputs(root_->call, {});
  open_scope(*root_);
}

Engine::~Engine() = default;

std::optional<Call> Engine::next() {
  std::optional<Call> call;
  while (!call && !(finished_scopes_.empty() && ready_.empty() && open_loops_.empty())) {
    if (!finished_scopes_.empty()) {
      Scope& scope = *finished_scopes_.back();
      finished_scopes_.pop_back();
      close_scope(scope);
    } else if (ready_.empty()) {
      // Work that has begun goes before new iterations, which keeps few of them in flight.
      call = iterate();
    } else {
      Node& node = *ready_.front();
      ready_.pop_front();
      call = activate(node);
    }
  }
  return call;
}

void Engine::finish(const std::string& path, Outcome outcome) {
  const Instance instance = handed_out_.at(path);
  if (outcome.state == State::Failed) {
    outcome.failed_steps = {{path, outcome.error}};
    outcome.error = path + ": " + outcome.error;
    has_failure_ = true;
  }
  handed_out_.erase(path);
  end_instance(instance, std::move(outcome));
}

std::vector<LoopProgress> Engine::loops(size_t most) const {
  std::vector<LoopProgress> progress;
  for (auto loop = live_loops_.begin(); loop != live_loops_.end() && progress.size() < most; ++loop) {
    progress.push_back({(*loop)->call.path, (*loop)->finished, (*loop)->total});
  }
  return progress;
}

bool Engine::hold_back(Node& node) {
  const Scope& scope = *node.scope;
  const plan::Task& task = *node.task;
  if (canceled_) {
    pass_over(node, State::Canceled, "the run was canceled");
  } else if (const Node* blocker = scope.blocker_of(task)) {
    const bool was_skipped = blocker->outcome.state == State::Skipped;
    node.follows_failure = !was_skipped || blocker->follows_failure;
    pass_over(node, State::Skipped,
              scope.path_of(*blocker->task) + (was_skipped ? " was skipped" : " failed"));
  } else if (fails_fast_ && has_failure_ && !task.runs_after_failure && !scope.cleans_up) {
    node.follows_failure = true;
    pass_over(node, State::Skipped, "another step failed, and the job asks to fail fast");
  } else {
    return false;
  }
  return true;
}

std::optional<Call> Engine::activate(Node& node) {
  if (hold_back(node)) return std::nullopt;
  Scope& scope = *node.scope;
  const plan::Task& task = *node.task;
  const plan::Graph& graph = scope.call.component().graph;
  if (graph.limit > 0 && scope.in_flight >= graph.limit) {
    scope.held.push_back(&node);
    return std::nullopt;
  }
  node.takes_turn = true;
  ++scope.in_flight;

  Call call{.task = &task,
            .run = &run_,
            .path = scope.path_of(task),
            .retry = task.retry.value_or(scope.call.retry),
            .after = scope.call.after,
            .group_size = graph.runs_together ? graph.tasks.size() : 0};
  for (const size_t earlier : task.only_after)
    call.after = combined(call.after, scope.nodes[earlier].outcome.executions);
  plan::Value items;
  try {
    bind_inputs(call, [&](const plan::Binding& binding) { return scope.value_of(binding, task); });
    try {
      if (task.condition && !task.condition->holds(call.inputs)) {
        pass_over(node, State::Skipped, "its condition is false");
        return std::nullopt;
      }
    } catch (const plan::NotKnownYet&) {
      node.is_certain = false;
    } catch (const Error& error) {
      bad_input("its condition {}", error.what());
    }
    if (task.runs_after_skip) scope.require_results(call);
    if (task.recurs && ++recursions_ > kMostRecursions)
      bad_input("the run recurses more than the limit of {} times. Use a loop", kMostRecursions);
    if (task.loop) {
      items = loop_items(call);
    } else {
      check_inputs(call);
    }
  } catch (const Error& error) {
    pass_over(node, State::Failed, error.what());
    return std::nullopt;
  }
  call.is_certain = scope.call.is_certain && node.is_certain && !plan::is_unknown(items);

  if (task.recurs && !call.is_certain) {
    // A preview has shown one round, and cannot tell whether there will be another.
    Outcome outcome{.executions = std::nullopt};
    for (const auto& entry : task.component->outputs) outcome.outputs[entry.first] = plan::unknown();
    end_node(node, std::move(outcome));
    return std::nullopt;
  }
  if (!task.loop) return begin({&node, 0}, std::move(call));
  node.group = std::make_unique<Group>();
  Group& loop = *node.group;
  loop.call = std::move(call);
  loop.items = items->size() > iteration_budget_ ? plan::unknown() : items;
  loop.total = plan::is_unknown(loop.items) ? 1 : items->size();
  iteration_budget_ -= loop.items->size();
  loop.live = live_loops_.insert(live_loops_.end(), &loop);
  loop.is_open = true;
  open_loops_.push_back(&node);
  return std::nullopt;
}

// Starts the next iteration of the innermost loop that may have one.
std::optional<Call> Engine::iterate() {
  Node& node = *open_loops_.back();
  Group& loop = *node.group;
  const plan::Loop& rules = node.task->loop.value();
  if (canceled_ && loop.started < loop.total) {
    loop.total = loop.started;
    loop.tally.canceled = true;
  }
  if (loop.started == loop.total || (rules.limit > 0 && loop.started - loop.finished >= rules.limit)) {
    loop.is_open = false;
    open_loops_.pop_back();
    if (loop.finished == loop.total) {
      Outcome outcome = loop.tally.outcome();
      if (outcome.state == State::Succeeded) outcome.outputs = loop.collected();
      if (plan::is_unknown(loop.items)) outcome.executions.reset();
      live_loops_.erase(loop.live);
      end_node(node, std::move(outcome));
    }
    return std::nullopt;
  }

  const size_t index = loop.started++;
  Call call = loop.call;
  plan::Value& item = call.inputs[rules.item_name];
  if (plan::is_unknown(loop.items)) {
    call.path += "[*]";
    item = plan::unknown();
  } else {
    call.path += std::format("[{}]", index);
    const Json& element = (*loop.items)[index];
    item = plan::make_value(rules.over_artifacts ? Json::array({element}) : element);
    if (!item) call.inputs.erase(rules.item_name);
  }
  try {
    check_inputs(call);
  } catch (const Error& error) {
    notices_.push_back({call.path, node.task, State::Failed, error.what(), call.is_certain});
    end_instance({&node, index}, {.state = State::Failed, .error = call.path + ": " + error.what()});
    return std::nullopt;
  }
  return begin({&node, index}, std::move(call));
}

std::optional<Call> Engine::begin(Instance instance, Call call) {
  if (!call.component().is_graph()) {
    handed_out_.emplace(call.path, instance);
    return call;
  }
  auto& group = instance.node->group;
  if (!group) group = std::make_unique<Group>();
  Scope& scope = *(group->scopes[instance.index] = std::make_unique<Scope>());
  scope.owner = instance;
  scope.call = std::move(call);
  const Scope& outer = *instance.node->scope;
  scope.cleans_up = outer.cleans_up || scope.call.task->runs_after_failure;
  if (scope.call.task->recurs) outer.name_recursion(*scope.call.task, scope);
  open_scope(scope);
  return std::nullopt;
}

void Engine::open_scope(Scope& scope) {
  const auto& tasks = scope.call.component().graph.tasks;
  scope.nodes.resize(tasks.size());
  scope.unfinished = tasks.size();
  for (size_t i = 0; i < tasks.size(); ++i) {
    Node& node = scope.nodes[i];
    node.scope = &scope;
    node.task = &tasks[i];
    node.waiting_for = tasks[i].needs.size();
    if (node.waiting_for == 0) ready_.push_back(&node);
    if (!tasks[i].serves_for) ++scope.unfinished_masters;
  }
  if (tasks.empty()) finished_scopes_.push_back(&scope);
}

// Frees the scope, unless it is the root.
void Engine::close_scope(Scope& scope) {
  Outcome outcome = scope.tally.outcome();
  try {
    if (outcome.state == State::Succeeded) outcome.outputs = scope.outputs();
  } catch (const Error& error) {
    const std::string& name = scope.call.path.empty() ? root_task_.name : scope.call.path;
    notices_.push_back({name, scope.call.task, State::Failed, error.what(), scope.call.is_certain});
    outcome.state = State::Failed;
    outcome.error = name + ": " + error.what();
  }
  const Instance owner = scope.owner;
  if (owner.node == nullptr) {
    result_ = std::move(outcome);
    return;
  }
  owner.node->group->scopes.erase(owner.index);
  end_instance(owner, std::move(outcome));
}

void Engine::end_instance(Instance instance, Outcome outcome) {
  Node& node = *instance.node;
  if (!node.task->loop) {
    end_node(node, std::move(outcome));
    return;
  }
  Group& loop = *node.group;
  ++loop.finished;
  loop.tally.add(outcome);
  if (!outcome.outputs.empty()) loop.results[instance.index] = std::move(outcome.outputs);
  if (!std::exchange(loop.is_open, true)) open_loops_.push_back(&node);
}

void Engine::end_node(Node& node, Outcome outcome) {
  Scope& scope = *node.scope;
  node.group.reset();
  node.outcome = std::move(outcome);
  if (!node.is_certain) node.outcome.executions.reset();
  if (node.takes_turn) --scope.in_flight;
  // Also after a task that was passed over, which may have been the one whose turn had come.
  if (!scope.held.empty()) {
    ready_.push_front(scope.held.front());
    scope.held.pop_front();
  }
  if (!node.task->serves_for) {
    scope.tally.add(node.outcome);
    if (--scope.unfinished_masters == 0) dismiss_servants(scope);
  }
  for (const size_t index : node.task->dependents) {
    if (--scope.nodes[index].waiting_for == 0) ready_.push_back(&scope.nodes[index]);
  }
  if (--scope.unfinished == 0) finished_scopes_.push_back(&scope);
}

void Engine::dismiss_servants(const Scope& scope) {
  for (const auto& task : scope.call.component().graph.tasks) {
    if (task.serves_for) dismissals_.push_back({scope.path_of(task), *task.serves_for});
  }
}

void Engine::pass_over(Node& node, State state, const std::string& reason) {
  const Notice notice{node.scope->path_of(*node.task),
                      node.task,
                      state,
                      reason,
                      node.scope->call.is_certain && node.is_certain,
                      node.task};
  if (state == State::Failed) {
    notices_.push_back(notice);
  } else {
    notice_steps(*node.task, notice.path, notice);
  }
  end_node(node, {.state = state, .error = notice.path + ": " + reason});
}

void Engine::notice_steps(const plan::Task& task, const std::string& path, const Notice& like) {
  if (!task.component->is_graph())
    notices_.push_back({path, &task, like.state, like.reason, like.is_certain, like.cause});
  if (task.recurs) return;
  for (const auto& inner : task.component->graph.tasks)
    notice_steps(inner, inner.is_transparent ? path : path + (path.empty() ? "" : "/") + inner.name, like);
}

}  // namespace cogway::engine
