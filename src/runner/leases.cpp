#include "runner/leases.hpp"

#include "store/leases.hpp"
#include "targets/local/machine.hpp"
#include "targets/routes.hpp"

namespace cogway::runner {
namespace {

plan::Resources demand_of_group(Context& context) {
  plan::Resources demand;
  for (const auto& task : context.plan.root->graph.tasks) {
    plan::Job job({.task = &task, .run = &context.facts, .path = task.name});
    context.target.place(job);
    demand += job.resources;
  }
  return demand;
}

}  // namespace

const engine::Capacity& get_capacity(const plan::Job& job, Context& context) {
  if (job.target == context.settings.name && context.settings.kind == targets::Kind::Local)
    return context.target.capacity();
  const auto [entry, is_new] = context.capacities.try_emplace(job.target);
  if (is_new)
    entry->second = targets::local::measure_machine(targets::settings_named(job.target, context.settings));
  return entry->second;
}

LeaseRound decide_leases(Context& context, const std::map<int64_t, const plan::Job*>& waiting_jobs) {
  // Targets on this machine may declare different resources, but every lease counts against all of them.
  const engine::Capacity* default_capacity = &context.target.capacity();
  std::map<const engine::Capacity*, engine::Allocator> allocators{
      {default_capacity, engine::Allocator(*default_capacity)}};
  for (const auto& entry : waiting_jobs) {
    const engine::Capacity& capacity = get_capacity(*entry.second, context);
    allocators.try_emplace(&capacity, capacity);
  }
  context.database.begin();
  std::vector<store::Lease> leases = store::all_leases(context.database);
  std::map<std::string, bool> is_driven{{context.run.id, true}};
  std::erase_if(leases, [&](const store::Lease& lease) {
    if (!is_driven.contains(lease.run)) is_driven[lease.run] = context.world.is_driven(lease.run);
    // A step keeps its GPUs for as long as it runs, whatever became of its Cogway.
    const bool is_stale =
        !is_driven[lease.run] && (lease.attempt.empty() || context.target.is_over(lease.run, lease.attempt));
    if (is_stale) store::drop_lease(context.database, lease.step);
    return is_stale;
  });

  LeaseRound round;
  for (const auto& lease : leases) {
    for (auto& entry : allocators) {
      if (!lease.attempt.empty()) entry.second.hold(lease.request, lease.gpus);
    }
    round.has_other_runs = round.has_other_runs || lease.run != context.run.id;
  }
  for (const auto& lease : leases) {
    if (!lease.attempt.empty()) continue;
    const auto job = waiting_jobs.find(lease.step);
    const engine::Capacity* capacity =
        job == waiting_jobs.end() ? default_capacity : &get_capacity(*job->second, context);
    auto answer = allocators.at(capacity).ask(lease.request);
    for (auto& [other_capacity, allocator] : allocators) {
      if (other_capacity != capacity && answer.waits_for.empty())
        allocator.hold(lease.request, answer.gpu_ids);
    }
    if (lease.run == context.run.id) round.answers[lease.step] = std::move(answer);
  }
  return round;
}

std::string fit_request(plan::Job& job, Context& context) {
  if (job.resources.is_empty() || job.is_elsewhere) return "";
  engine::Capacity room = get_capacity(job, context);
  const bool is_in_group = job.group_size > 1;
  const std::string shortfall =
      engine::shortfall(room, is_in_group ? demand_of_group(context) : job.resources);
  if (shortfall.empty()) return "";
  if (!targets::settings_named(job.target, context.settings).fit)
    bad_environment("{}{}. Ask for less, or pass --fit to shrink the request",
                    is_in_group ? "its group runs at once: " : "", shortfall);
  if (is_in_group) {
    room.millicpus /= static_cast<int64_t>(job.group_size);
    room.memory /= static_cast<int64_t>(job.group_size);
    room.gpus.resize(room.gpus.size() / job.group_size);
  }
  const std::string asked = job.resources.describe();
  job.resources = engine::shrink_to(room, job.resources);
  if (job.resources.describe() == asked) return "";
  return std::format("--fit shrinks its request from {} to {}", asked,
                     job.resources.is_empty() ? "no GPU" : job.resources.describe());
}

}  // namespace cogway::runner
