// Any file is read, and if it is a pipeline is walked as a preview would. Only an Error may come of it.
#include "engine/engine.hpp"
#include "formats/reader.hpp"
#include "plan/command.hpp"
#include "plan/usage.hpp"

namespace {

using namespace cogway;

constexpr size_t kMostWalkedSteps = 64;

void walk(const plan::Plan& plan) {
  plan::RunFacts facts{.id = "run", .name = plan.name};
  plan::Values unknowns;
  for (const auto& [name, port] : plan.root->inputs) {
    facts.parameters[name] = plan::make_value("text");
    if (!port.is_optional) unknowns[name] = plan::unknown();
  }
  engine::Engine engine(plan, facts, unknowns, kMostWalkedSteps);
  Findings findings;
  for (size_t count = 0; count < kMostWalkedSteps; ++count) {
    const auto call = engine.next();
    if (!call) break;
    findings.attempt(call->path, [&] {
      const plan::Job job(*call);
      for (const auto& process : job.processes()) plan::known_words(process);
    });
    engine::Outcome outcome{.executions = std::nullopt};
    for (const auto& entry : call->component().outputs) outcome.outputs[entry.first] = plan::unknown();
    engine.finish(call->path, std::move(outcome));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Findings findings;
  if (const auto plan = formats::read_plan({"file", {data, size}}, findings, {.is_known = false})) {
    plan::usage_of_parameters(*plan->root);
    walk(*plan);
  }
  return 0;
}
