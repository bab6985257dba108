#pragma once

#include <unordered_map>
#include <unordered_set>

#include "runner/cache_key.hpp"
#include "runner/dependencies.hpp"
#include "store/step_instances.hpp"

namespace cogway::runner {

// Decides, in a resume, which checkpoint each step continues from. A checkpoint belongs to a step's code,
// parameters, variables and inputs, not to its path: it follows a loop item to another index, and a changed
// step gets a new instance, and with that an empty directory.
class Checkpoints {
 public:
  Checkpoints(Context& context, Dependencies& dependencies);

  // For `step`, which keeps running or has finished.
  void restore_instance(const store::Step& step, plan::Job& job);
  // Whether --keep-checkpoint makes `step` give up its instance for the previous one.
  bool must_switch_back(const store::Step& step) const;

  struct Assignment {
    store::InstanceRecord record;
    bool is_mixed = false;  // The checkpoint is of other code or settings, so the result must not be cached.
  };

  // For `job`, which must run, and whose path had the step `previous`. `can_continue` is false if that had
  // succeeded with files that have changed since. std::nullopt if the job's default instance is unused. May
  // commit.
  std::optional<Assignment> assign_instance(const std::optional<store::Step>& previous, plan::Job& job,
                                            const CacheKey& key, bool can_continue);

 private:
  store::InstanceRecord get_record(const store::Step& step) const;
  void apply_instance(const store::Instance& instance, plan::Job& job);
  bool has_same_identity(const store::Step& step, plan::Job& job, const CacheKey& key);
  std::optional<Assignment> continue_previous(const store::Step& previous, plan::Job& job,
                                              const CacheKey& key);
  std::optional<Assignment> take_from_other_path(plan::Job& job, const CacheKey& key);

  Context& context_;
  Dependencies& dependencies_;
  std::unordered_map<std::string, int64_t> last_users_;       // Steps, by instance id.
  std::multimap<CacheKey::Parts, int64_t> unfinished_steps_;  // Those among them, by own key parts.
  std::unordered_set<std::string> claimed_ids_;
  std::map<std::string, std::string> ids_by_path_;  // Of the top-level steps that have no default instance.
};

// The cache note of a step whose Assignment::is_mixed. It is stored, and compared by later resumes.
constexpr const char* kMixedCheckpointNote =
    "it went on from a checkpoint that was made with other code or settings";

}  // namespace cogway::runner
