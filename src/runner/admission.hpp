#pragma once

#include <optional>
#include <unordered_set>

#include "runner/checkpoints.hpp"
#include "runner/step_cache.hpp"

namespace cogway::runner {

// What becomes of a step that the engine has handed out. Its row's state says which case it is:
// final if it needs no work, RUNNING if an earlier process started it, PENDING if it must be started.
struct Admitted {
  store::Step step;
  std::optional<plan::Job> job;
  bool is_old = false;          // It got to its state before this process.
  bool is_outdated = false;     // It runs, but as a step that the pipeline no longer wants.
  bool must_check_key = false;  // Its key could change before it ends.
  BucketStates initial_buckets;
};

// Keeps a run's step rows in line with the engine: decides what an earlier process's work or the cache
// already answers, and records how steps end.
class Admission {
 public:
  explicit Admission(Context& context);

  Admitted admit(const plan::Call& call);
  store::Step record(const engine::Notice& notice);
  // Saves a step that has just succeeded, with its lineage and cache entry.
  // `accesses` is from its exit.
  void record_success(Admitted& admitted, const Json& accesses);
  // To be told of the end of each attempt.
  void notify_attempt_ended() { cache_.get_dependencies().forget_verdicts(); }

  enum class Sharing { None, Waiting, Reused };
  // For a step that is about to start: whether another run is executing it, or has done so since its
  // admission. With None, a transaction is open, in which no other run can start it.
  Sharing share_execution(Admitted& admitted);
  // Hides the steps from before a resume that the run has not come to again.
  void retire_unvisited();

 private:
  Admitted admit_program(const plan::Call& call, const std::optional<store::Step>& earlier);
  Admitted admit_builtin(const plan::Call& call, const std::optional<store::Step>& earlier);
  std::optional<store::Step> visit(const std::string& path);
  store::Step replace(const std::optional<store::Step>& earlier, const std::string& path,
                      const plan::Task& task);
  bool still_holds(const store::Step& earlier, const CacheKey& key) const;
  void take_result(const store::Step& source, store::Step& step) const;
  // Returns false while the attempt of `duplicate`, a step of another run, has not ended.
  bool collect_duplicate(store::Step duplicate, const Admitted& admitted);
  std::optional<store::Step> find_cached(const plan::Job& job, const KeyedJob& keyed, std::string& note);

  Context& context_;
  StepCache cache_;
  Checkpoints checkpoints_{context_, cache_.get_dependencies()};
  std::unordered_set<int64_t> unvisited_;
  bool may_have_running_steps_ = false;
};

engine::Outcome outcome_of(const store::Step& step);

}  // namespace cogway::runner
