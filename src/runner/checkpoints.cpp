#include "runner/checkpoints.hpp"

#include <algorithm>
#include <ranges>

#include "base/hash.hpp"

namespace cogway::runner {
namespace {

std::string get_default_id(const Context& context, const std::string& path) {
  return plan::Call{.run = &context.facts, .path = path}.step_id();
}

// Parts that only one key has, other than variables, differ with the target or with Cogway's version.
bool has_same_environment(const CacheKey::Parts& before, const CacheKey::Parts& after) {
  const auto agrees_with = [](const CacheKey::Parts& other) {
    return [&other](const auto& part) {
      const auto found = other.find(part.first);
      return found == other.end() ? !part.first.starts_with("variable ") : found->second == part.second;
    };
  };
  return std::ranges::all_of(before, agrees_with(after)) && std::ranges::all_of(after, agrees_with(before));
}

// An unobserved step's key covers whole directories, to which the step itself may have written.
CacheKey::Parts remove_directory_digests(CacheKey::Parts parts) {
  const auto directory = parts.find(targets::kMappedDirectoryPart);
  // Edits of code are then found by the files' times, which takes a directory on this machine.
  if (directory != parts.end() && exists(directory->second)) parts.erase("folder");
  std::erase_if(parts, [](const auto& part) { return part.first.starts_with("data under "); });
  return parts;
}

bool is_mixed(const store::Step& step, const CacheKey& key) {
  return step.cache_note == kMixedCheckpointNote ||
         !has_same_environment(CacheKey::from_text(step.cache_key).outside, key.outside);
}

}  // namespace

Checkpoints::Checkpoints(Context& context, Dependencies& dependencies)
    : context_(context), dependencies_(dependencies) {
  if (context.start == Start::Fresh) return;
  std::unordered_set<int64_t> unfinished_ids;
  for (const auto& use : store::list_instance_uses(context.database, context.run.number)) {
    last_users_[use.stored_id.empty() ? get_default_id(context, use.path) : use.stored_id] = use.step;
    if (use.state != plan::State::Succeeded && use.state != plan::State::Running)
      unfinished_ids.insert(use.step);
  }
  for (const int64_t id : std::views::values(last_users_)) {
    if (unfinished_ids.contains(id))
      unfinished_steps_.emplace(CacheKey::from_text(store::step_with_id(context.database, id).cache_key).own,
                                id);
  }
}

store::InstanceRecord Checkpoints::get_record(const store::Step& step) const {
  if (auto record = store::find_instance(context_.database, step.id)) return std::move(*record);
  return {{get_default_id(context_, step.path), store::count_retired_work(context_.database, step)}};
}

void Checkpoints::apply_instance(const store::Instance& instance, plan::Job& job) {
  std::map<std::string, std::string> ids;
  // A SkyPilot task is told the ids of all tasks.
  if (job.program().wants_own_machine) {
    ids_by_path_.erase(job.path);
    ids = ids_by_path_;
  }
  if (instance.id != get_default_id(context_, job.path)) ids[job.path] = instance.id;
  if (job.program().wants_own_machine) ids_by_path_ = ids;
  job.set_instance(ids, instance.generation);
}

void Checkpoints::restore_instance(const store::Step& step, plan::Job& job) {
  const store::Instance instance = get_record(step).current;
  claimed_ids_.insert(instance.id);
  apply_instance(instance, job);
}

bool Checkpoints::must_switch_back(const store::Step& step) const {
  return context_.keeps_checkpoints && !get_record(step).previous.id.empty();
}

bool Checkpoints::has_same_identity(const store::Step& step, plan::Job& job, const CacheKey& key) {
  const CacheKey before = CacheKey::from_text(step.cache_key);
  apply_instance(get_record(step).current, job);
  return before.own == key.own && before.imported_uris == key.imported_uris &&
         has_same_environment(remove_directory_digests(before.outside),
                              remove_directory_digests(key.outside)) &&
         (step.state == plan::State::Succeeded || !dependencies_.has_checkpoint_input_changed(step, job));
}

std::optional<Checkpoints::Assignment> Checkpoints::continue_previous(const store::Step& previous,
                                                                      plan::Job& job, const CacheKey& key) {
  store::InstanceRecord record = get_record(previous);
  const bool has_succeeded = previous.state == plan::State::Succeeded;
  if (!has_succeeded && must_switch_back(previous) && !claimed_ids_.contains(record.previous.id))
    return Assignment{{record.previous}, true};
  if (claimed_ids_.contains(record.current.id)) return std::nullopt;
  if (has_same_identity(previous, job, key) && !(has_succeeded && is_mixed(previous, key))) {
    // As on Vertex AI, a custom job that is redone is a new job.
    if (has_succeeded) ++record.current.generation;
    return Assignment{record, is_mixed(previous, key)};
  }
  if (context_.keeps_checkpoints) return Assignment{{record.current}, true};
  return std::nullopt;
}

std::optional<Checkpoints::Assignment> Checkpoints::take_from_other_path(plan::Job& job,
                                                                         const CacheKey& key) {
  // Each candidate is examined once, so equal steps take linear time.
  for (auto found = unfinished_steps_.find(key.own); found != unfinished_steps_.end();
       found = unfinished_steps_.find(key.own)) {
    const store::Step step =
        store::step_with_id(context_.database, unfinished_steps_.extract(found).mapped());
    const store::Instance instance = get_record(step).current;
    if (!claimed_ids_.contains(instance.id) && has_same_identity(step, job, key))
      return Assignment{{instance}, is_mixed(step, key)};
  }
  return std::nullopt;
}

std::optional<Checkpoints::Assignment> Checkpoints::assign_instance(
    const std::optional<store::Step>& previous, plan::Job& job, const CacheKey& key, bool can_continue) {
  if (context_.start == Start::Fresh) return std::nullopt;
  // The step that was at this path before may never have started.
  const auto last_user =
      last_users_.find(previous ? get_record(*previous).current.id : get_default_id(context_, job.path));
  const bool is_used = last_user != last_users_.end() || (previous && previous->attempts > 0);
  const bool has_previous =
      previous && is_used && (last_user == last_users_.end() || last_user->second == previous->id);
  auto assignment = has_previous && can_continue ? continue_previous(*previous, job, key) : std::nullopt;
  if (!assignment) assignment = take_from_other_path(job, key);
  if (!assignment && !is_used) {
    apply_instance({get_default_id(context_, job.path)}, job);
    return std::nullopt;
  }
  if (!assignment) {
    assignment = {{{as_uuid(random_hex(32))}}};
    if (has_previous && previous->state != plan::State::Succeeded) {
      const store::InstanceRecord record = get_record(*previous);
      apply_instance(record.current, job);
      // Custom jobs and SkyPilot tasks name directories in buckets after their ids.
      const bool has_checkpoint =
          context_.target.has_checkpoint(job) ||
          (previous->attempts > 0 && (!job.custom_job.is_null() || job.program().wants_own_machine));
      assignment->record.previous = has_checkpoint ? record.current : record.previous;
      if (has_checkpoint)
        context_.observer.say(
            std::format("step {} has changed, so it starts with an empty checkpoint directory and new ids. "
                        "To continue from the "
                        "old checkpoint instead, stop the run, then: cogway resume {} --keep-checkpoint",
                        job.path, context_.run.short_id()));
    }
  }
  claimed_ids_.insert(assignment->record.current.id);
  apply_instance(assignment->record.current, job);
  return assignment;
}

}  // namespace cogway::runner
