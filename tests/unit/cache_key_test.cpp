#include "runner/cache_key.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "formats/kfp/placeholders.hpp"
#include "plan/artifact.hpp"

namespace cogway::tests {
namespace {

using runner::CacheKey;

struct Step {
  Strings command{"train", "ab", "c", "{{$}}", "{{$.inputs.artifacts['data'].path}}"};
  std::map<std::string, std::string> variables{{"A", "bc"}};
  Json parameters = Json::parse(R"({"x": "1", "y": "23"})");
  plan::Type x_type = plan::Type::Any;
  plan::Artifacts data{{.uri = "/runs/1/data", .type = "system.Dataset", .digest = "ab", .signature = "s"},
                       {.uri = "/runs/1/more", .type = "system.Dataset", .digest = "c", .signature = "s"}};
  std::string output = "model";
  std::string output_type = "system.Model";
  bool uses_entrypoint = false;
  uint64_t after = 0;
  std::string custom_key;
  std::string path = "train";
  plan::RunFacts run{.id = "run-1", .workspace = "/runs/1/workspace"};
  CacheKey::Parts outside{{"image", "sha256:1"}};
};

CacheKey key_of(const Step& step) {
  plan::Component component{.name = "train", .kind = plan::Component::Kind::Program};
  component.inputs = {{"x", {.type = step.x_type}}, {"y", {}}, {"data", {.type = plan::Type::Artifacts}}};
  component.outputs[step.output] = {.type = plan::Type::Artifacts, .artifact_type = step.output_type};
  plan::Program& program = component.program;
  program.image = plan::Text::literal("image");
  program.uses_entrypoint = step.uses_entrypoint;
  for (const auto& word : step.command) program.command.push_back(formats::kfp::parse_argument(word));
  for (const auto& [name, value] : step.variables)
    program.environment.emplace_back(name, plan::Text::literal(value));
  const plan::Task task{.name = step.path, .component = &component, .cache_key = step.custom_key};
  plan::Call call{.task = &task,
                  .run = &step.run,
                  .path = step.path,
                  .inputs = plan::values_from(step.parameters),
                  .after = step.after};
  call.inputs["data"] = plan::make_value(step.data);
  CacheKey key = runner::own_key(plan::Job(call));
  key.outside = step.outside;
  return key;
}

using Change = std::function<void(Step&)>;
using Changes = std::vector<std::pair<const char*, Change>>;

std::string hash_after(const Change& change, Step step = {}) {
  change(step);
  return key_of(step).hash();
}

void expect_keys_all_differ(const Changes& changes) {
  std::map<std::string, const char*> seen{{key_of({}).hash(), "no change"}};
  for (const auto& [name, change] : changes) {
    const auto [same, is_new] = seen.emplace(hash_after(change), name);
    EXPECT_TRUE(is_new) << name << " gives the key of " << same->second;
  }
}

void move_to_another_run(Step& step) {
  step.run = {.id = "run-2", .workspace = "/runs/2/workspace"};
}

TEST(CacheKey, ChangesWithAnythingThatTheResultDependsOn) {
  expect_keys_all_differ({
      {"command", [](Step& step) { step.command[0] = "test"; }},
      {"entrypoint", [](Step& step) { step.uses_entrypoint = true; }},
      {"placeholder", [](Step& step) { step.command[4] = "{{$.inputs.artifacts['data'].uri}}"; }},
      {"variable", [](Step& step) { step.variables["A"] = "other"; }},
      {"empty variable", [](Step& step) { step.variables["B"] = ""; }},
      {"integer for a string", [](Step& step) { step.parameters["x"] = 1; }},
      {"float for an integer",
       [](Step& step) {
         step.parameters["x"] = 1;
         step.x_type = plan::Type::Double;
       }},
      {"absent parameter", [](Step& step) { step.parameters.erase("x"); }},
      {"empty parameter", [](Step& step) { step.parameters["x"] = ""; }},
      {"long parameter", [](Step& step) { step.parameters["x"] = std::string(9000, 'a') + "b"; }},
      {"its last byte", [](Step& step) { step.parameters["x"] = std::string(9000, 'a') + "c"; }},
      {"input's content", [](Step& step) { step.data[1].digest = "d"; }},
      {"input's type", [](Step& step) { step.data[1].type = "system.Model"; }},
      {"input's metadata", [](Step& step) { step.data[1].metadata["rows"] = 1; }},
      {"order of inputs", [](Step& step) { std::swap(step.data[0], step.data[1]); }},
      {"output's name", [](Step& step) { step.output = "weights"; }},
      {"output's type", [](Step& step) { step.output_type = "system.Artifact"; }},
      {"earlier execution", [](Step& step) { step.after = 1; }},
      {"image", [](Step& step) { step.outside["image"] = "sha256:2"; }},
  });
}

TEST(CacheKey, NeighbouringFieldsNeverRunTogether) {
  expect_keys_all_differ({
      {"arguments",
       [](Step& step) {
         step.command[1] = "a";
         step.command[2] = "bc";
       }},
      {"empty argument", [](Step& step) { step.command.emplace_back(); }},
      {"variable", [](Step& step) { step.variables = {{"Ab", "c"}}; }},
      {"parameters", [](Step& step) { step.parameters = Json::parse(R"({"x": "12", "y": "3"})"); }},
      {"digests",
       [](Step& step) {
         step.data[0].digest = "a";
         step.data[1].digest = "bc";
       }},
      {"part's name and value", [](Step& step) { step.outside = {{"images", "ha256:1"}}; }},
      {"parts", [](Step& step) { step.outside = {{"im", "age"}, {"sha", "256:1"}}; }},
  });
  EXPECT_NE((CacheKey{.own = {{"a", "b"}}}.hash()), (CacheKey{.outside = {{"a", "b"}}}.hash()));
}

TEST(CacheKey, IgnoresWhereAndInWhichRunTheStepIs) {
  for (const auto& [name, change] :
       Changes{{"run", move_to_another_run},
               {"path", [](Step& step) { step.path = "for-loop-1[3]/train"; }},
               {"input's place", [](Step& step) { step.data[0].uri = "/runs/2/data"; }},
               {"input's attributes", [](Step& step) { step.data[0].signature = "touched"; }},
               {"undeclared parameter", [](Step& step) { step.parameters["pipelinechannel--z"] = 1; }}})
    EXPECT_EQ(hash_after(change), key_of({}).hash()) << name;
}

TEST(CacheKey, DiffersBetweenRunsForAStepThatNamesItsRunOrWorkspace) {
  for (const char* word : {"{{$.pipeline_job_uuid}}", "{{$.workspace_path}}/a", "/kfp-workspace/a"}) {
    const Step step{.command = {word}};
    EXPECT_NE(hash_after(move_to_another_run, step), key_of(step).hash()) << word;
  }
}

TEST(CacheKey, OfTheAuthorReplacesAllButTheOutputs) {
  const Step custom{.custom_key = "v1"};
  const std::string hash = key_of(custom).hash();
  EXPECT_EQ(key_of({.command = {"other"}, .custom_key = "v1", .outside = {}}).hash(), hash);
  EXPECT_NE(key_of({.custom_key = "v2"}).hash(), hash);
  EXPECT_NE(key_of({.output = "weights", .custom_key = "v1"}).hash(), hash);
}

TEST(CacheKey, IsTheSameOnceStored) {
  for (const Step& step : {Step(), Step{.custom_key = "v1"}})
    EXPECT_EQ(CacheKey::from_text(key_of(step).to_text()).hash(), key_of(step).hash());
}

}  // namespace
}  // namespace cogway::tests
