#pragma once

#include <map>
#include <unordered_map>

#include "observation/access_list.hpp"
#include "runner/context.hpp"

namespace cogway::runner {

struct BucketState {
  observation::Fingerprint fingerprint;
  bool is_empty = false;
};

// By URI. std::nullopt for one that cannot be listed.
using BucketStates = std::map<std::string, std::optional<BucketState>>;

// What results depend on besides their cache keys: the files and buckets that their steps used.
class Dependencies {
 public:
  explicit Dependencies(Context& context) : context_(context) {}

  // The state of the buckets that `job` names, before it runs. May commit.
  BucketStates snapshot_buckets(const plan::Job& job);
  // Adds those buckets, and the URIs that `step` gave its outputs, to the `list` from its launcher. May
  // commit.
  void add_buckets(const plan::Job& job, const store::Step& step, const BucketStates& initial_states,
                   observation::AccessList& list);

  // These describe the first difference from what `step` used, or return "" if there is none. They may
  // commit.
  std::string find_change(const store::Step& step, const plan::Job& job);
  // For a step of this run. What later steps of the run wrote does not count, nor do reads without
  // `checks_reads`.
  std::string find_change_since(const store::Step& step, const plan::Job& job, bool checks_reads);
  // Whether a file whose content went into the checkpoint of `job` has changed since `step` started.
  bool has_checkpoint_input_changed(const store::Step& step, const plan::Job& job);

  // To be called when an attempt ends, since it may have changed files.
  void forget_verdicts() { verdicts_.clear(); }

 private:
  struct Verdict {
    std::string change;
    std::string appended_path;
    Millis expiry_time = 0;
  };

  const targets::Settings& get_settings(const plan::Job& job) const;
  std::optional<BucketState> get_bucket_state(const std::string& uri, const targets::Settings& settings);
  bool is_unchanged(const observation::Access& access, const targets::Settings& settings);
  observation::AccessList load_list(int64_t list);

  Context& context_;
  std::map<std::pair<int64_t, std::string>, Verdict> verdicts_;           // By list and target.
  std::optional<std::unordered_map<std::string, int64_t>> last_writers_;  // Steps of this run, by path.
};

}  // namespace cogway::runner
