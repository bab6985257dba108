#pragma once

#include <unordered_set>

#include "runner/cache_key.hpp"
#include "runner/context.hpp"
#include "runner/dependencies.hpp"

namespace cogway::runner {

// A job's whole key, and what it says about using the cache.
struct KeyedJob {
  CacheKey key;
  std::string why_uncacheable;  // Empty if its result may be reused.
  bool can_change = false;      // Whether something in the key could change while it runs.
};

// Whether the file or folder still has the content that its step gave it.
bool is_intact(const plan::Artifact& artifact, Digests& digests);

// Results of earlier runs. A run never reuses its own, nor one of them twice, so that two like steps in it
// stay two executions.
class StepCache {
 public:
  explicit StepCache(Context& context);

  // Adds the outside parts. Nothing if they take building or pulling, and `may_build` is not set.
  std::optional<KeyedJob> complete(const plan::Job& job, CacheKey key, bool may_build);

  // The step whose result serves. If there is one but its files have changed, `note` says so.
  std::optional<store::Step> find(const plan::Job& job, const KeyedJob& keyed, std::string& note);
  // `uses_input_paths` ties the result to the URIs of its inputs.
  void add(const plan::Job& job, const store::Step& step, int64_t access_list, bool uses_input_paths);
  Dependencies& get_dependencies() { return dependencies_; }

  // The name of an output that is gone or altered; empty if there is none.
  std::string damaged_output(const plan::Component& component, const store::Step& step);

  // The step's inputs and outputs, for its lineage.
  std::vector<store::Link> links(const plan::Call& call, const plan::Values& outputs) const;

 private:
  // Nothing if the content cannot be seen from here.
  std::optional<std::string> outside_digest(const std::string& uri, const plan::Job& job);
  // Why the result of `source` cannot serve `job`; empty if it can.
  std::string find_obstacle(const plan::Job& job, const CacheKey& key, const store::Step& source);

  Context& context_;
  Dependencies dependencies_{context_};
  std::unordered_map<int64_t, std::string> takers_;  // The path that each reused result went to.
  std::unordered_map<std::string, std::vector<int64_t>>
      untried_;  // Results at other paths, by key and input places.
  std::unordered_map<std::string, std::string> outside_digests_;  // The latest, by URI.
};

}  // namespace cogway::runner
