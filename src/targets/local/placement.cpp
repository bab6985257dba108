#include "targets/local/placement.hpp"

#include "targets/local/runtime.hpp"

namespace cogway::targets::local {

Target::Fit readiness_of(const plan::Job& job, const std::string& image, const Settings& settings,
                         Containers& containers) {
  using Fit = Target::Fit;
  const Runtime runtime = choose_runtime(job.program(), image, settings);
  if (!runtime.folder.empty() || runtime.image != image) return Fit::Mapped;
  if (!runtime.is_container) return Fit::NoImage;
  if (containers.engine().empty()) return Fit::NoEngine;
  return containers.find(image) != nullptr ? Fit::AtHand : Fit::MustPull;
}

void note_unmet_wishes(plan::Job& job) {
  if (job.provisioning == plan::Provisioning::Spot)
    job.notes.emplace_back("spot machines are not a choice here. A preempted step starts again in any case");
  for (const plan::Job& process : job.members) {
    const plan::GpuRequest& gpus = process.resources.gpus;
    if (gpus.count > 0 && !job.resources.gpus.model.satisfies(gpus.model))
      job.notes.push_back(
          std::format("a step's GPUs are all of the model that it names first, not {}", gpus.model.name()));
    if (process.member.shares_machine && process.member.role == plan::Role::Beside)
      job.notes.emplace_back(
          "sidecars use this machine's network, so steps that run at once cannot listen on the same port");
  }
}

}  // namespace cogway::targets::local
