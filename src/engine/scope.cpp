#include "engine/scope.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace cogway::engine {
namespace {

using plan::State;
using plan::Value;
using Gather = plan::Source::Gather;

constexpr size_t kMostNamedFailures = 5;
constexpr size_t kMostListedFailures = 100;
constexpr int kGrpcCancelled = 1;
constexpr int kGrpcFailedPrecondition = 9;

bool gathers_from(const plan::Task& task, size_t producer) {
  return std::ranges::any_of(task.bindings, [&](const plan::Binding& binding) {
    return binding.source.task == producer && binding.source.gather != Gather::No;
  });
}

Json argo_status(const Outcome& outcome) {
  Json failures;
  for (const auto& [path, error] : outcome.failed_steps)
    failures.push_back({{"displayName", path}, {"message", error}, {"phase", "Failed"}});
  return {{"status", outcome.state == State::Succeeded ? "Succeeded" : "Failed"},
          {"failures", dump(failures)}};
}

// The type that the step behind an output declares. The compiler's types for a group's outputs are guesses.
plan::Type get_declared_type(const plan::Component& outermost, std::string name) {
  const plan::Component* component = &outermost;
  for (size_t depth = 0; depth < kMaxNesting; ++depth) {  // A KFP v1 graph may be recursive.
    const auto sources = component->graph.outputs.find(name);
    if (sources == component->graph.outputs.end() || sources->second.empty()) break;
    const plan::Source& source = sources->second.front();
    component = component->graph.tasks[source.task].component;
    name = source.output;
  }
  const auto port = component->outputs.find(name);
  return port == component->outputs.end() ? plan::Type::Any : port->second.type;
}

}  // namespace

void Tally::add(const Outcome& outcome) {
  executions = combined(executions, outcome.executions);
  for (const auto& step : outcome.failed_steps) {
    if (failed_steps.size() < kMostListedFailures) failed_steps.push_back(step);
  }
  canceled = canceled || outcome.state == State::Canceled;
  if (outcome.state != State::Failed) return;
  ++failures;
  // Sorted, so that the message is the same whichever step failed first.
  first_errors.insert(std::ranges::upper_bound(first_errors, outcome.error), outcome.error);
  if (first_errors.size() > kMostNamedFailures) first_errors.pop_back();
}

Outcome Tally::outcome() const {
  Outcome outcome{.state = canceled ? State::Canceled : State::Succeeded,
                  .executions = executions,
                  .failed_steps = failed_steps};
  if (failures > 0) {
    outcome.state = State::Failed;
    outcome.error = excerpt(join(first_errors, "; "), 2000);
    if (failures > first_errors.size())
      outcome.error += std::format("; and {} more", failures - first_errors.size());
  }
  return outcome;
}

plan::Values Engine::Group::collected() const {
  plan::Values outputs;
  for (const auto& [name, port] : call.component().outputs) {
    Json list = Json::array();
    bool is_known = !plan::is_unknown(items);
    const bool is_float = get_declared_type(call.component(), name) == plan::Type::Double;
    for (const auto& [index, values] : results) {
      const Value value = plan::value_named(values, name);
      if (plan::is_unknown(value)) {
        is_known = false;
      } else if (value && port.is_artifact()) {
        list.insert(list.end(), value->begin(), value->end());
      } else if (value) {
        list.push_back(is_float && value->is_number() ? Json(value->get<double>()) : *value);
      }
    }
    outputs[name] = is_known ? plan::make_value(list) : plan::unknown();
  }
  return outputs;
}

std::string Engine::Scope::path_of(const plan::Task& task) const {
  if (task.is_transparent) return call.path;
  return call.path.empty() ? task.name : call.path + "/" + task.name;
}

void Engine::Scope::name_recursion(const plan::Task& task, Scope& inner) const {
  const Scope* earlier = this;
  while (earlier->call.task->component != task.component && earlier->owner.node != nullptr)
    earlier = earlier->owner.node->scope;
  std::string& path = inner.call.path;
  inner.way = path.starts_with(earlier->call.path) ? path.substr(earlier->call.path.size()) : path;
  const bool repeats = earlier->round > 0 && earlier->way == inner.way;
  inner.first_round = repeats ? earlier->first_round : path;
  inner.round = repeats ? earlier->round + 1 : 1;
  if (repeats) path = std::format("{}[{}]", inner.first_round, inner.round);
}

const Engine::Node* Engine::Scope::blocker_of(const plan::Task& task) const {
  if (task.runs_after_failure) return nullptr;
  const Node* skipped = nullptr;
  for (const size_t index : task.needs) {
    const Node& earlier = nodes[index];
    if (earlier.outcome.state == State::Succeeded) continue;
    if (earlier.outcome.state != State::Skipped || earlier.follows_failure) return &earlier;
    if (skipped == nullptr && !task.runs_after_skip && !gathers_from(task, index)) skipped = &earlier;
  }
  return skipped;
}

Value Engine::Scope::value_of(const plan::Source& source) const {
  const Node& producer = nodes[source.task];
  Value value = plan::value_named(producer.outcome.outputs, source.output);
  if (value && !producer.is_certain) return plan::unknown();
  if (source.gather == Gather::No || plan::is_unknown(value)) return value;
  if (producer.outcome.state == State::Failed || producer.follows_failure) return nullptr;
  if (!value) return plan::make_value(Json::array());
  return source.gather == Gather::ZeroOrOne ? plan::make_value(Json::array({*value})) : value;
}

Value Engine::Scope::value_of(const plan::Binding& binding, const plan::Task& consumer) const {
  if (binding.kind == plan::Binding::Kind::GraphInput)
    return plan::value_named(call.inputs, binding.graph_input);
  if (binding.kind == plan::Binding::Kind::TaskOutput) return value_of(binding.source);

  const Node& producer = nodes[binding.source.task];
  if (!producer.outcome.executions) return plan::unknown();
  using Status = plan::Component::Status;
  if (consumer.component->status == Status::Argo) return plan::make_value(argo_status(producer.outcome));
  const State state = producer.outcome.state;
  const bool is_complete = state == State::Succeeded && consumer.component->status == Status::KfpBackend;
  Json status;
  status["state"] = is_complete ? "COMPLETE" : name_of(state);
  status["pipelineJobResourceName"] = call.run->resource_name;
  status["pipelineTaskName"] = producer.task->name;
  status["error"] = Json::object();
  if (state == State::Failed || state == State::Canceled) {
    status["error"] = {{"code", state == State::Failed ? kGrpcFailedPrecondition : kGrpcCancelled},
                       {"message", producer.outcome.error}};
  }
  return plan::make_value(std::move(status));
}

void Engine::Scope::require_results(const plan::Call& consumer) const {
  for (const auto& binding : consumer.task->bindings) {
    if (binding.kind != plan::Binding::Kind::TaskOutput || consumer.inputs.contains(binding.name)) continue;
    const Node& producer = nodes[binding.source.task];
    if (producer.task->component->outputs.at(binding.source.output).is_artifact()) continue;
    bad_input("it takes the output '{}' of {}, {} skipped. Put it under the same condition",
              binding.source.output, producer.task->name,
              producer.outcome.state == State::Skipped ? "which was" : "where the step that gives it was");
  }
}

plan::Values Engine::Scope::outputs() const {
  plan::Values values;
  for (const auto& [name, sources] : call.component().graph.outputs) {
    Value value;
    for (auto source = sources.begin(); !value && source != sources.end(); ++source)
      value = value_of(*source);
    if (!value && sources.size() > 1)
      bad_input("none of the branches ran that could give the output '{}'", name);
    if (value) values[name] = std::move(value);
  }
  return values;
}

}  // namespace cogway::engine
