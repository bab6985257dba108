#include "runner/admission.hpp"

#include "base/hash.hpp"
#include "runner/attempt_rules.hpp"
#include "runner/builtin.hpp"
#include "runner/leases.hpp"
#include "runner/root_copy.hpp"
#include "store/cache_index.hpp"
#include "store/leases.hpp"
#include "store/observed_accesses.hpp"
#include "targets/routes.hpp"

namespace cogway::runner {
namespace {

using plan::State;
using store::kExecutionDigits;
using store::Step;

}  // namespace

engine::Outcome outcome_of(const Step& step) {
  engine::Outcome outcome{
      .state = step.state, .error = step.detail, .executions = short_hash_of(step.execution)};
  if (step.state == State::Succeeded) outcome.outputs = plan::values_from(store::stored_json(step.outputs));
  return outcome;
}

Admission::Admission(Context& context) : context_(context), cache_(context) {
  if (context.start == Start::Fresh) return;
  for (const int64_t id : store::step_ids_of(context.database, context.run.number)) unvisited_.insert(id);
  may_have_running_steps_ = !store::steps_in(context.database, context.run.number, State::Running).empty();
}

Admitted Admission::admit(const plan::Call& call) {
  const std::optional<Step> earlier = visit(call.path);
  try {
    if (call.component().kind != plan::Component::Kind::Program) return admit_builtin(call, earlier);
    return admit_program(call, earlier);
  } catch (const Error& error) {
    if (earlier && earlier->state == State::Running && !earlier->attempt.empty())
      return {.step = *earlier, .is_outdated = true};
    Step step =
        replace(store::step_at(context_.database, context_.run.number, call.path), call.path, *call.task);
    step.state = State::Failed;
    step.detail = error.what();
    step.ended = context_.world.now();
    save(context_.database, step);
    return {.step = std::move(step)};
  }
}

Admitted Admission::admit_program(const plan::Call& call, const std::optional<Step>& earlier) {
  Admitted admitted;
  plan::Job& job = admitted.job.emplace(call);
  context_.target.place(job);
  CacheKey key = own_key(job);
  std::optional<KeyedJob> keyed;
  if (context_.start == Start::ResumeWithFile) keyed = cache_.complete(job, key, true);
  const bool holds = earlier && still_holds(*earlier, keyed ? keyed->key : key);
  if (earlier && earlier->state == State::Running) {
    // Should it have to start again, it needs a request that the machine can meet.
    if (holds && !job.is_elsewhere && !job.resources.is_empty())
      job.resources = engine::shrink_to(get_capacity(job, context_), job.resources);
    const bool is_outdated = !holds || checkpoints_.must_switch_back(*earlier);
    if (!is_outdated) checkpoints_.restore_instance(*earlier, job);
    return {*earlier, std::move(job), true, is_outdated, true};
  }
  const bool has_succeeded = holds && earlier->state == State::Succeeded;
  // A change by a step that runs now must not repeat a finished one.
  const bool has_changed_files =
      has_succeeded && (keyed || !may_have_running_steps_) &&
      !cache_.get_dependencies().find_change_since(*earlier, job, keyed.has_value()).empty();
  if ((holds && earlier->state == State::Failed) ||
      (has_succeeded && !has_changed_files && cache_.damaged_output(job.component(), *earlier).empty())) {
    checkpoints_.restore_instance(*earlier, job);
    return {.step = *earlier, .is_old = true};
  }

  if (!keyed) keyed = cache_.complete(job, std::move(key), true);
  const KeyedJob& whole = keyed.value();
  admitted.must_check_key = whole.can_change;
  const bool goes_on = holds && earlier->state == State::Pending;
  // These may commit, so they come before the earlier row is retired.
  std::string note;
  const std::optional<Step> source = goes_on ? std::nullopt : find_cached(job, whole, note);
  std::optional<Checkpoints::Assignment> assignment;
  if (!source) {
    may_have_running_steps_ = true;
    assignment = checkpoints_.assign_instance(earlier, job, whole.key, !has_changed_files);
    if (whole.why_uncacheable.empty() && whole.key.custom.empty())
      admitted.initial_buckets = cache_.get_dependencies().snapshot_buckets(job);
  }
  Step& step = admitted.step = goes_on ? *earlier : replace(earlier, call.path, *call.task);
  if (!goes_on || step.cache_note == kMixedCheckpointNote) step.cache_note = std::move(note);
  step.parameters = parameters_text(call);
  if (source) {
    take_result(*source, step);
  } else {
    step.is_cacheable = whole.why_uncacheable.empty();
    if (const auto other = context_.settings.others.find(job.target);
        !goes_on && other != context_.settings.others.end()) {
      const std::string& root = other->second->root;
      if (!root.empty() && !plan::is_remote(root))
        step.folder.replace(0, context_.artifact_root.size(), root);
    }
    if (assignment && assignment->is_mixed) {
      step.is_cacheable = false;
      step.cache_note = kMixedCheckpointNote;
    }
    fit_request(job, context_);
  }
  step.cache_key = whole.key.to_text();
  save(context_.database, step);
  if (assignment) store::save_instance(context_.database, step.id, assignment->record);
  // The inputs are recorded now, so that a step that runs or has failed has them too.
  store::add_lineage(context_.database, step.id, cache_.links(job, outcome_of(step).outputs));
  return admitted;
}

void Admission::take_result(const Step& source, Step& step) const {
  step.source = source.id;
  step.execution = source.execution;
  step.folder = source.folder;
  step.outputs = source.outputs;
  step.state = State::Succeeded;
  step.started = step.ended = context_.world.now();
}

Admission::Sharing Admission::share_execution(Admitted& admitted) {
  Step& step = admitted.step;
  const plan::Job& job = admitted.job.value();
  if (!context_.world.lock_run || !step.is_cacheable || step.attempts > 0 ||
      !targets::settings_named(job.target, context_.settings).use_cache)
    return Sharing::None;
  context_.database.begin();
  for (Step& duplicate : store::find_running_duplicates(context_.database, step)) {
    if (!collect_duplicate(std::move(duplicate), admitted)) return Sharing::Waiting;
  }
  if (!store::has_run_since(context_.database, context_.run)) return Sharing::None;
  cache_.get_dependencies().forget_verdicts();
  std::string note;
  const auto source = find_cached(job, {.key = CacheKey::from_text(step.cache_key)}, note);
  if (!source) return Sharing::None;
  take_result(*source, step);
  step.is_cacheable = false;
  step.detail.clear();
  step.cache_note.clear();
  save(context_.database, step);
  store::save_source(context_.database, step);
  store::add_lineage(context_.database, step.id, cache_.links(job, outcome_of(step).outputs));
  return Sharing::Reused;
}

bool Admission::collect_duplicate(Step duplicate, const Admitted& admitted) {
  const std::string run_id = store::run_numbered(context_.database, duplicate.run).id;
  if (context_.world.is_driven(run_id)) return false;
  const auto exit = context_.target.read_exit(run_id, duplicate.attempt);
  if (!exit) return false;
  if (exit->ending != launcher::Ending::Succeeded) return true;
  // Its run was abandoned, so the result is recorded as a resume of that run would.
  const auto lock = context_.world.lock_run(run_id);
  if (!lock) return false;
  apply_exit(duplicate, *exit, {}, duplicate.started, false);
  Admitted other{
      .step = std::move(duplicate), .job = admitted.job, .must_check_key = admitted.must_check_key};
  record_success(other, exit->accesses);
  store::end_attempt(context_.database, other.step, name_of(exit->ending), exit->detail, exit->ended);
  store::drop_lease(context_.database, other.step.id);
  context_.database.commit();
  return true;
}

std::optional<Step> Admission::find_cached(const plan::Job& job, const KeyedJob& keyed, std::string& note) {
  auto source = cache_.find(job, keyed, note);
  if (!source) return std::nullopt;
  if (const std::string& root = targets::settings_named(job.target, context_.settings).root;
      !root.empty() && !plan::is_remote(root))
    copy_outputs_to_root(*source, store::run_numbered(context_.database, source->run).id, root, context_);
  // From here to the commit, gc cannot take it away.
  context_.database.begin();
  return store::is_indexed(context_.database, keyed.key.hash(), source->id) ? source : std::nullopt;
}

Admitted Admission::admit_builtin(const plan::Call& call, const std::optional<Step>& earlier) {
  const plan::Values outputs = builtin_outputs(call, context_);
  const CacheKey key = builtin_key(call, outputs, context_);
  if (earlier && earlier->state == State::Running && !earlier->attempt.empty())
    return {.step = *earlier, .is_outdated = true};
  if (earlier && earlier->state == State::Succeeded && still_holds(*earlier, key))
    return {.step = *earlier, .is_old = true};

  const bool is_import = call.component().kind == plan::Component::Kind::Import;
  Step step = replace(earlier, call.path, *call.task);
  step.cache_key = key.to_text();
  step.cache_note =
      is_import ? "an import does no work to save" : "steps that create or delete a volume are never cached";
  step.parameters = parameters_text(call);
  step.folder.clear();
  step.started = context_.world.now();
  step.attempts = 1;
  if (is_import) {
    step.execution = hash_of(step.cache_key).substr(0, kExecutionDigits);
  } else {
    step.state = State::Running;
    save(context_.database, step);
    context_.database.commit();
    perform_builtin(call, earlier && earlier->state == State::Running, context_);
  }
  step.state = State::Succeeded;
  step.outputs = dump(plan::to_json(outputs));
  step.ended = context_.world.now();
  save(context_.database, step);
  store::add_lineage(context_.database, step.id, cache_.links(call, outputs));
  return {.step = std::move(step)};
}

bool Admission::still_holds(const Step& earlier, const CacheKey& key) const {
  const CacheKey before = CacheKey::from_text(earlier.cache_key);
  if (before.own != key.own) return false;
  return context_.start == Start::ResumeWithFile ? before.outside == key.outside
                                                 : before.imported_uris == key.imported_uris;
}

std::optional<Step> Admission::visit(const std::string& path) {
  if (context_.start == Start::Fresh) return std::nullopt;
  auto earlier = store::step_at(context_.database, context_.run.number, path);
  if (earlier) unvisited_.erase(earlier->id);
  return earlier;
}

Step Admission::replace(const std::optional<Step>& earlier, const std::string& path, const plan::Task& task) {
  if (earlier) store::retire(context_.database, earlier->id);
  Step step{.run = context_.run.number,
            .path = path,
            .name = task.display_name,
            .execution = random_hex(kExecutionDigits)};
  step.folder = std::format("{}/{}/{}-{}", context_.artifact_root, context_.run.id, file_name_for(task.name),
                            step.execution);
  return step;
}

Step Admission::record(const engine::Notice& notice) {
  const std::optional<Step> earlier = visit(notice.path);
  if (earlier) {
    // A cancel undoes nothing, and the driver sees to a step that still runs.
    const bool stays = notice.state == State::Canceled || earlier->state == State::Running;
    if (earlier->state == State::Running && notice.state != State::Canceled) unvisited_.insert(earlier->id);
    if (stays || (earlier->state == notice.state && earlier->detail == notice.reason)) return *earlier;
  }
  Step step = replace(earlier, notice.path, *notice.task);
  step.folder.clear();
  step.state = notice.state;
  step.detail = notice.reason;
  step.ended = context_.world.now();
  save(context_.database, step);
  return step;
}

void Admission::record_success(Admitted& admitted, const Json& accesses) {
  Step& step = admitted.step;
  const plan::Job& job = admitted.job.value();
  if (step.is_cacheable && context_.world.has_called(step.attempt)) {
    step.is_cacheable = false;
    step.cache_note = "it used the model registry or an endpoint, which no key can see";
  }
  if (step.is_cacheable && admitted.must_check_key) {
    const CacheKey before = CacheKey::from_text(step.cache_key);
    bool is_unchanged = false;
    try {
      const auto now = cache_.complete(job, before, false);
      is_unchanged = now && now->key.outside == before.outside;
    } catch (const Error&) {
      is_unchanged = false;
    } catch (const Interrupted&) {
      is_unchanged = false;
    }
    step.is_cacheable = is_unchanged;
    if (!is_unchanged) step.cache_note = "its code or imported data changed while it ran";
  }
  observation::AccessList list = accesses.is_null() ? observation::AccessList{.may_use_buckets = true}
                                                    : observation::parse_access_list(accesses);
  if (accesses.is_null() && !job.is_elsewhere)
    list.uncacheable_reason = "its file accesses were not recorded";
  // The author's key stands for all that the step reads.
  if (step.is_cacheable && job.task->cache_key.empty()) {
    try {
      cache_.get_dependencies().add_buckets(job, step, admitted.initial_buckets, list);
    } catch (const Interrupted&) {
      list.uncacheable_reason = "the run was canceled while its buckets were listed";
    }
    step.is_cacheable = list.uncacheable_reason.empty();
    if (!step.is_cacheable) step.cache_note = list.uncacheable_reason;
  }
  save(context_.database, step);
  store::add_lineage(context_.database, step.id, cache_.links(job, outcome_of(step).outputs));
  const int64_t list_id = list.accesses.empty() ? 0
                                                : store::save_access_list(context_.database, step.id,
                                                                          dump(serialize_access_list(list)));
  if (step.is_cacheable) cache_.add(job, step, list_id, list.uses_input_paths);
}

void Admission::retire_unvisited() {
  for (const int64_t id : unvisited_) store::retire(context_.database, id);
}

}  // namespace cogway::runner
