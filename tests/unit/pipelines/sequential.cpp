// What a pipeline means, by docs/kfp-v2.md: one task after another, with none of the engine's code.
#include <algorithm>
#include <set>

#include "pipelines/model.hpp"

namespace cogway::tests {
namespace {

using Kind = Task::Kind;
using plan::State;

struct Result {
  State state = State::Succeeded;
  Json value;
  bool follows_failure = false;

  bool is_spoilt() const { return state == State::Failed || follows_failure; }
};

using Results = std::map<std::string, Result>;

struct Place {
  std::string path;
  Json channels;
  int retries = 0;
};

class Evaluator {
 public:
  explicit Evaluator(Coverage& coverage) : coverage_(coverage) {}

  RunResult run(const Pipeline& pipeline) {
    Result result = block(pipeline.root, {.channels = pipeline.parameters});
    ++coverage_[result.state == State::Succeeded ? "run that succeeds" : "run that fails"];
    return {result.state, std::move(result.value), std::move(steps_)};
  }

 private:
  Result block(const Task& group, Place place) {
    Results results;
    bool has_failure = false;
    for (const Task& inner : group.body) {
      const Place here{place.path.empty() ? inner.name : place.path + "/" + inner.name, place.channels,
                       inner.retries.value_or(place.retries)};
      const Result& result = results[inner.name] = task(inner, results, here);
      place.channels[inner.name] = collected(inner, result);
      has_failure = has_failure || result.state == State::Failed;
    }
    if (has_failure) return {State::Failed};
    const std::string& last = group.body.back().name;
    if (group.kind == Kind::Pipeline) return {.value = place.channels[last]};
    if (group.kind != Kind::OneOf) return {.value = results[last].value};
    for (const auto& [name, result] : results) {
      if (result.value.is_null()) continue;
      ++coverage_[name == last ? "OneOf that takes its Else" : "OneOf that takes an earlier branch"];
      return {.value = result.value};
    }
    return fail(place, "OneOf without a value");
  }

  // What later tasks see of a task.
  static Json collected(const Task& task, const Result& result) {
    if (task.kind != Kind::If || result.is_spoilt()) return result.value;
    if (result.value.is_null()) return Json::array();
    return task.is_lone_condition() && !task.type().is_artifact ? Json::array({result.value}) : result.value;
  }

  Result task(const Task& task, const Results& earlier, const Place& place) {
    const Channels channels = task.free_channels();
    bool follows_failure = false;
    bool follows_skip = false;
    for (const auto& [name, result] : earlier) {
      const bool is_read = channels.contains(name);
      if (!is_read && std::ranges::count(task.after, name) == 0) continue;
      follows_failure = follows_failure || result.is_spoilt();
      if (result.state != State::Skipped || result.is_spoilt()) continue;
      const bool is_collected = is_read && conditions_.contains(name);
      if (is_collected) ++coverage_["Collected over a skipped condition"];
      follows_skip = follows_skip || !is_collected;
    }
    if (task.kind == Kind::If) conditions_.insert(task.name);
    if (follows_failure) ++coverage_[task.ignores_failure ? "ignored failure" : "task after a failure"];
    if ((follows_failure || follows_skip) && !task.ignores_failure) {
      if (!follows_failure) ++coverage_["task after a skipped one"];
      skip(task, place.path);
      return {.state = State::Skipped, .follows_failure = follows_failure};
    }
    if (task.kind == Kind::Step) return step(task, earlier, place);
    if (task.kind == Kind::Loop) return loop(task, place);
    return task.kind == Kind::If ? condition(task, place) : block(task, place);
  }

  Result step(const Task& step, const Results& earlier, const Place& place) {
    Json inputs = Json::object();
    for (const auto& [name, type] : step.reads) {
      if (const Json& value = place.channels[name]; !value.is_null()) {
        inputs[name] = value;
      } else if (!step.ignores_failure) {
        return fail(place, "required input without a value");
      } else if (!type.is_artifact) {
        ++coverage_["default for a missing input"];
        inputs[name] = type.depth > 0 ? Json::array() : Json(kFallback);
      }
    }
    if (!step.status_of.empty()) {
      const State state = earlier.at(step.status_of).state;
      ++coverage_[std::format("final status {}", name_of(state))];
      inputs["status"] =
          std::format("{} {} {}", step.status_of, name_of(state), state == State::Failed ? 9 : 0);
    }
    const Behaviour behaviour = behaviour_of(step, inputs);
    if (behaviour.failures > place.retries) {
      steps_[place.path] = {State::Failed, inputs, {}, behaviour.is_refused ? 1 : place.retries + 1};
      return {State::Failed};
    }
    if (behaviour.failures > 0) ++coverage_[step.retries ? "retry" : "inherited retry"];
    steps_[place.path] = {State::Succeeded, inputs, behaviour.output, behaviour.failures};
    return {.value = behaviour.output};
  }

  Result condition(const Task& task, const Place& place) {
    const Json& tested = place.channels[task.reads.begin()->first];
    if (tested.is_null()) return fail(place, "condition without a value");
    const int number = tested.get<int>();
    if (number >= task.low.value_or(INT32_MIN) && number < task.high.value_or(INT32_MAX))
      return block(task, place);
    skip(task, place.path);
    return {State::Skipped};
  }

  Result loop(const Task& loop, const Place& place) {
    const Json items = loop.reads.empty() ? Json(loop.items) : place.channels[loop.reads.begin()->first];
    if (items.is_null()) return fail(place, "loop without a list");
    note_loop(loop, items, place);
    Json list = Json::array();
    bool has_failure = false;
    for (size_t i = 0; i < items.size(); ++i) {
      Place iteration = place;
      iteration.path += std::format("[{}]", i);
      iteration.channels[loop.item()] = loop.item_type.is_artifact ? Json::array({items[i]}) : items[i];
      const Result result = block(loop, iteration);
      has_failure = has_failure || result.state == State::Failed;
      if (result.value.is_null()) {
        ++coverage_[result.state == State::Failed ? "failed iteration" : "iteration without a value"];
      } else if (loop.type().is_artifact) {
        for (const Json& artifact : result.value) list.push_back(artifact);
      } else {
        list.push_back(result.value);
      }
    }
    if (has_failure) return {State::Failed};
    if (loop.body.back().kind == Kind::Loop && list.size() > 1)
      ++coverage_[loop.type().is_artifact ? "artifacts of nested loops" : "parameters of nested loops"];
    return {.value = list};
  }

  void note_loop(const Task& loop, const Json& items, const Place& place) {
    if (items.empty()) {
      ++coverage_["loop over nothing"];
    } else if (loop.reads.empty()) {
      ++coverage_["loop over constants"];
    } else if (loop.reads.begin()->first != "numbers") {
      ++coverage_[loop.item_type.is_artifact ? "loop over artifacts" : "loop over an output"];
    }
    if (std::ranges::count(place.path, '[') >= 2) ++coverage_["loops three deep"];
  }

  Result fail(const Place& place, const char* cause) {
    ++coverage_[cause];
    steps_[place.path] = {State::Failed};
    return {State::Failed};
  }

  void skip(const Task& task, const std::string& path) {
    if (task.kind == Kind::Step) steps_[path] = {State::Skipped};
    for (const Task& inner : task.body) skip(inner, path + "/" + inner.name);
  }

  Coverage& coverage_;
  std::map<std::string, StepResult> steps_;
  std::set<std::string> conditions_;
};

std::string describe(const RunResult& run, const std::string& path) {
  const auto found = run.steps.find(path);
  if (found == run.steps.end()) return "absent";
  const StepResult& step = found->second;
  return std::format("{} with inputs {}, output {} and {} failures", name_of(step.state), dump(step.inputs),
                     dump(step.output), step.failures);
}

}  // namespace

RunResult evaluate_sequentially(const Pipeline& pipeline, Coverage& coverage) {
  return Evaluator(coverage).run(pipeline);
}

Strings differences(const RunResult& actual, const RunResult& expected) {
  Strings found;
  if (actual.state != expected.state || actual.output != expected.output) {
    found.push_back(std::format("the run is {} with {}, but should be {} with {}", name_of(actual.state),
                                dump(actual.output), name_of(expected.state), dump(expected.output)));
  }
  if (actual.steps == expected.steps) return found;
  auto all = actual.steps;
  all.insert(expected.steps.begin(), expected.steps.end());
  for (const auto& path : keys_of(all)) {
    if (describe(actual, path) == describe(expected, path)) continue;
    found.push_back(
        std::format("{} is {}, but should be {}", path, describe(actual, path), describe(expected, path)));
  }
  return found;
}

}  // namespace cogway::tests
