#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/call.hpp"
#include "seeds.hpp"

// Pipelines as their authors think of them: nested blocks whose tasks see what came before by name.
// Cogway gets them compiled, and the sequential evaluation gets them as they are.
namespace cogway::tests {

// An integer or an artifact, in `depth` lists.
struct Type {
  bool is_artifact = false;
  int depth = 0;

  Type listed() const { return {is_artifact, is_artifact ? 1 : depth + 1}; }
};

// A task's output, a loop's item or an input of the pipeline.
using Channels = std::map<std::string, Type>;

struct Task {
  enum class Kind { Step, Loop, If, OneOf, Pipeline, ExitHandler };

  Kind kind = Kind::Step;
  std::string name;  // Unique in the pipeline, and also that of its output's channel.
  Channels reads;    // A step's inputs, the integer that an If tests, or a loop's list.
  Strings after;
  std::string status_of;
  bool ignores_failure = false;  // Then a step's parameters default to kFallback, or an empty list.
  std::optional<int> retries;
  std::vector<Task> body;  // The last gives the output, or in a OneOf whichever ran.

  // A step's.
  uint64_t program = 0;
  Type output;
  bool uses_cache = false;
  int cpus = 0;
  int gpus = 0;
  std::string gpu_model;

  // A loop's.
  std::vector<int> items;  // Unless it reads them.
  size_t limit = 0;
  Type item_type;

  // An If holds from `low` up to, but not at, `high`.
  std::optional<int> low, high;

  std::string item() const { return name + "-item"; }

  // What it and its body take from outside.
  Channels free_channels() const {
    Channels channels = reads;
    for (const Task& inner : body) channels.merge(inner.free_channels());
    for (const Task& inner : body) channels.erase(inner.name);
    channels.erase(item());
    return channels;
  }

  // Whether dsl.Collected over it makes a list of none or one, there being no loop to make the list.
  bool is_lone_condition() const {
    return kind == Kind::If &&
           (body.back().kind == Kind::If ? body.back().is_lone_condition() : body.back().kind != Kind::Loop);
  }

  // What it hands to the loop or condition around it.
  Type passed_type() const {
    if (kind == Kind::Step) return output;
    if (kind == Kind::Pipeline) return body.back().type();
    return kind == Kind::Loop ? body.back().passed_type().listed() : body.back().passed_type();
  }
  // What later tasks get from it.
  Type type() const { return is_lone_condition() ? passed_type().listed() : passed_type(); }
};

constexpr int kValueBound = 1000;  // Integers stay below it.
constexpr int kFallback = -1;
constexpr Millis kBackoff = 300;  // It doubles with each retry.

struct Pipeline {
  Task root;
  Json parameters = Json::object();

  const Task& task_named(const std::string& name) const;
};

// generator.cpp

Pipeline random_pipeline(Random& random, int tasks);

// What a step's program does with these inputs, on any machine and at any path.
struct Behaviour {
  int failures = 0;         // Before it succeeds.
  bool is_refused = false;  // No target would start it.
  Json output;
};
Behaviour behaviour_of(const Task& step, const Json& inputs);

// The call's inputs, less the wording of a final status.
Json inputs_of(const plan::Call& call);

// compiler.cpp

Json kfp_spec_of(const Pipeline& pipeline);
plan::Plan plan_of(const Json& kfp_spec);

// sequential.cpp

struct StepResult {
  plan::State state = plan::State::Skipped;
  Json inputs;  // Null if it never came to be started.
  Json output;
  int failures = 0;

  bool operator==(const StepResult&) const = default;
};

struct RunResult {
  plan::State state = plan::State::Running;
  Json output;
  std::map<std::string, StepResult> steps;  // By path. With them, groups that failed of themselves.
};

RunResult evaluate_sequentially(const Pipeline& pipeline, Coverage& coverage);
Strings differences(const RunResult& actual, const RunResult& expected);

}  // namespace cogway::tests
