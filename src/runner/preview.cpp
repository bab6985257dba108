#include "runner/preview.hpp"

#include <algorithm>
#include <array>

#include "runner/admission.hpp"
#include "runner/builtin.hpp"
#include "runner/leases.hpp"
#include "runner/mistakes.hpp"

namespace cogway::runner {
namespace {

using engine::Outcome;
using plan::State;

constexpr size_t kIterationsForFaults = 256;
constexpr size_t kIterationsForPlan = 10'000;

Outcome unknown_outcome(const plan::Call& call) {
  Outcome outcome{.executions = std::nullopt};
  for (const auto& entry : call.component().outputs) outcome.outputs[entry.first] = plan::unknown();
  return outcome;
}

Json details_of(const plan::Job& job) {
  const plan::Program& program = job.program();
  Json details{{"processes", job.processes().size()}, {"retries", job.retry.retries}};
  for (const auto& [image, resources, cloud, is_spot, preference] : program.placements) {
    details["candidates"].push_back({{"image", image},
                                     {"cpus", static_cast<double>(resources.millicpus) / 1000},
                                     {"memory", resources.memory},
                                     {"gpus", resources.gpus.count},
                                     {"gpu_model", resources.gpus.model.name()},
                                     {"cloud", cloud},
                                     {"spot", is_spot}});
  }
  for (const auto& [name, value] : program.environment) {
    if (value.is_literal()) details["variables"][name] = value.fill({});
  }
  constexpr std::array kKinds{"local copy", "bucket copy", "bucket mount", "volume", "temporary volume"};
  for (const auto& attachment : program.attachments)
    details["mounts"][attachment.target] = {{"kind", kKinds.at(static_cast<size_t>(attachment.kind))},
                                            {"source", attachment.source},
                                            {"uploads", attachment.uploads}};
  return details;
}

class Previewer {
 public:
  Previewer(Context& context, Depth depth, Findings& findings)
      : context_(context), depth_(depth), findings_(findings), cache_(context), mistakes_(context) {}

  std::vector<PlannedStep> run() {
    engine::Engine engine(context_.plan, context_.facts, plan::values_from(context_.run.parameters),
                          depth_ == Depth::Plan ? kIterationsForPlan : kIterationsForFaults);
    while (!findings_.is_full()) {
      const auto call = engine.next();
      for (const auto& notice : engine.take_notices()) look_at(notice);
      if (!call) break;
      has_work_ = true;
      Outcome outcome = unknown_outcome(*call);
      planned_ = {.path = call->path, .name = call->task->display_name, .is_certain = call->is_certain};
      findings_.attempt(call->path, [&] { look_at(*call, outcome); });
      if (depth_ == Depth::Plan) steps_.push_back(std::move(planned_));
      engine.finish(call->path, std::move(outcome));
    }
    if (context_.start != Start::Resume) mistakes_.report(has_work_, findings_);
    context_.database.commit();
    return std::move(steps_);
  }

 private:
  void look_at(const engine::Notice& notice) {
    mistakes_.see_skipped(notice.cause);
    if (notice.state == State::Failed) {
      // A branch that may never be taken is no reason to refuse the run.
      findings_.add({notice.is_certain ? Severity::Error : Severity::Warning, Blame::Input, notice.path,
                     std::format("{}: {}", context_.run.file, notice.reason)});
    }
    if (depth_ == Depth::Plan)
      steps_.push_back(
          {notice.path, notice.task->display_name, notice.state, notice.is_certain, notice.reason});
  }

  void look_at(const plan::Call& call, Outcome& outcome) {
    if (context_.start == Start::Resume) {
      // What has been done or is under way needs nothing more of this machine.
      const auto earlier = store::step_at(context_.database, context_.run.number, call.path);
      if (earlier && earlier->state == State::Succeeded) outcome = outcome_of(*earlier);
      if (earlier && (earlier->state == State::Succeeded || earlier->state == State::Running)) return;
    }
    if (call.component().kind == plan::Component::Kind::Program) {
      look_at_program(call, outcome);
      return;
    }
    planned_.where = call.component().kind == plan::Component::Kind::Import          ? "import"
                     : call.component().kind == plan::Component::Kind::ClusterObject ? "a cluster"
                                                                                     : "volume";
    try {
      outcome.outputs = builtin_outputs(call, context_);
      inspect_builtin(call, outcome.outputs, context_, findings_);
    } catch (const plan::NotKnownYet&) {
      planned_.where += ", named by an earlier step";
    }
  }

  void look_at_program(const plan::Call& call, Outcome& outcome) {
    plan::Job job(call);
    context_.target.place(job);
    mistakes_.see(job);
    for (const auto& note : job.notes) findings_.note(Blame::Input, call.path, note);
    if (depth_ == Depth::Plan) planned_.details = details_of(job);
    findings_.attempt(call.path, [&] {
      if (std::string change = fit_request(job, context_); !change.empty()) {
        findings_.note(Blame::Environment, call.path, std::format("{}: {}", call.task->name, change));
      }
    });
    planned_.resources = job.resources.describe();
    planned_.where = context_.target.inspect(job, findings_);
    const auto is_unknown = [](const auto& entry) { return plan::is_unknown(entry.second); };
    const bool is_known = job.is_complete && job.after && std::ranges::none_of(job.inputs, is_unknown);
    if (!is_known || !call.is_certain) return;
    if (depth_ == Depth::Faults) {
      // Only an optional input can leave a hole in the command unfilled.
      if (job.inputs.size() < job.component().inputs.size()) own_key(job);
      return;
    }
    CacheKey key = own_key(job);
    const auto keyed = findings_.has_errors() ? std::nullopt : cache_.complete(job, std::move(key), false);
    std::string note;
    if (const auto source = keyed ? cache_.find(job, *keyed, note) : std::nullopt) {
      planned_.is_cached = true;
      outcome = outcome_of(*source);
    }
  }

  Context& context_;
  Depth depth_;
  Findings& findings_;
  StepCache cache_;
  Mistakes mistakes_;
  bool has_work_ = false;
  PlannedStep planned_;
  std::vector<PlannedStep> steps_;
};

}  // namespace

std::vector<PlannedStep> preview(Context& context, Depth depth, Findings& findings) {
  return Previewer(context, depth, findings).run();
}

}  // namespace cogway::runner
