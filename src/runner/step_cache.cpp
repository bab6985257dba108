#include "runner/step_cache.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "storage/rclone.hpp"
#include "storage/sibling_files.hpp"
#include "store/cache_index.hpp"
#include "targets/routes.hpp"

namespace cogway::runner {
namespace {

using plan::Artifact;

std::string input_places(const plan::Job& job) {
  Hasher hasher;
  visit_input_artifacts(job, [&](const std::string& /*name*/, const Json& artifact) {
    hasher.field(text_of(artifact["uri"]));
  });
  return hasher.hex();
}

bool has_artifact_outside(const store::Step& step, const std::string& root) {
  const Json outputs = store::stored_json(step.outputs);
  return std::any_of(outputs.begin(), outputs.end(), [&](const Json& value) {
    if (!plan::holds_artifacts(value)) return false;
    const auto artifact = value.front().get<Artifact>();
    return !artifact.is_external() && !targets::is_far(artifact.uri) && !is_inside(artifact.uri, root);
  });
}

}  // namespace

bool is_intact(const Artifact& artifact, Digests& digests) {
  if (targets::is_far(artifact.uri)) return true;  // Only its target can tell.
  if (plan::is_remote(artifact.uri) && !artifact.digest.empty()) {
    const auto remote = storage::remote_of(artifact.uri);
    return remote && storage::list_patiently(*remote).signature == artifact.digest;
  }
  return artifact.digest.empty() || digests.signature_of(artifact.uri) == artifact.signature ||
         digests.of(artifact.uri) == artifact.digest;
}

StepCache::StepCache(Context& context) : context_(context) {
  if (context.start == Start::Fresh) return;
  store::visit_steps(context.database, context.run.number, [&](const store::Step& step) {
    if (step.is_cached()) takers_[step.source] = step.path;
  });
}

std::optional<KeyedJob> StepCache::complete(const plan::Job& job, CacheKey key, bool may_build) {
  auto identity = context_.target.identify(job, may_build);
  if (!identity) return std::nullopt;
  KeyedJob keyed{.key = std::move(key), .can_change = identity->can_change};
  keyed.key.outside = std::move(identity->parts);
  if (!identity->unseen.empty() && keyed.key.custom.empty())
    keyed.why_uncacheable = identity->unseen + " cannot be seen from here";
  visit_input_artifacts(job, [&](const std::string& name, const Json& json) {
    const auto artifact = json.get<Artifact>();
    if (!artifact.is_external()) return;
    const auto digest = outside_digest(artifact.uri, job);
    if (!digest && keyed.key.custom.empty())
      keyed.why_uncacheable = std::format("the content of {} cannot be seen from here", artifact.uri);
    std::string& part = keyed.key.outside["content of " + name];
    part = "#" + hash_of(part + (digest ? outside_digests_[artifact.uri] = *digest : artifact.uri));
    keyed.can_change = true;
  });
  if (!job.task->use_cache)
    keyed.why_uncacheable = job.program().wants_own_machine
                                ? "a task that works through mounts and scripts is never cached"
                                : "the pipeline turns caching off for it";
  return keyed;
}

// A step that is never cached need not wait for its data to be read. Attributes serve a resume as well.
std::optional<std::string> StepCache::outside_digest(const std::string& uri, const plan::Job& job) {
  const auto path = storage::local_path(uri, targets::settings_named(job.target, context_.settings).buckets);
  if (!path) {
    const auto remote = storage::remote_of(uri);
    if (remote) context_.database.commit();  // Others must not wait for the store meanwhile.
    return remote ? std::optional(storage::list_patiently(*remote).signature) : std::nullopt;
  }
  const bool needs_content = job.task->use_cache && job.task->cache_key.empty();
  return needs_content ? context_.digests.of(*path) : context_.digests.signature_of(*path);
}

std::optional<store::Step> StepCache::find(const plan::Job& job, const KeyedJob& keyed, std::string& note) {
  note = keyed.why_uncacheable;
  if (note.empty() && !targets::settings_named(job.target, context_.settings).use_cache)
    note = "the run has --no-cache";
  if (!note.empty()) return std::nullopt;
  store::Database& database = context_.database;
  const std::string key = keyed.key.hash();
  const std::string places = input_places(job);
  const auto try_result = [&](int64_t id) -> std::optional<store::Step> {
    if (takers_.contains(id) && takers_[id] != job.path) return std::nullopt;
    store::Step source = store::step_with_id(database, id);
    if (std::string obstacle = find_obstacle(job, keyed.key, source); !obstacle.empty()) {
      if (note.empty()) note = std::move(obstacle);
      return std::nullopt;
    }
    note.clear();
    takers_[id] = job.path;
    return source;
  };
  // The newest at the same path, else the oldest at another: then a step gets the same one in every run.
  const auto at_path =
      store::find_results_at_path(database, key, {.run = context_.run.number, .path = job.path}, places);
  for (const int64_t id : at_path) {
    if (auto source = try_result(id)) return source;
  }
  const auto [entry, is_new] = untried_.try_emplace(key + places);
  std::vector<int64_t>& untried = entry->second;
  if (is_new) untried = store::find_results(database, key, context_.run.number, places);
  while (!untried.empty()) {
    const int64_t id = untried.back();
    untried.pop_back();
    if (std::ranges::contains(at_path, id) || !store::is_indexed(database, key, id)) continue;
    if (auto source = try_result(id)) return source;
  }
  return std::nullopt;
}

std::string StepCache::find_obstacle(const plan::Job& job, const CacheKey& key, const store::Step& source) {
  if (const Millis limit = job.task->max_staleness; limit > 0 && context_.world.now() - source.ended > limit)
    return std::format("the cached result is older than the {} that the pipeline allows",
                       format_duration(limit));
  // A result is copied to a root on this machine, but not to or from a bucket.
  const std::string& root = targets::settings_named(job.target, context_.settings).root;
  if (!root.empty() && (plan::is_remote(root) || !exists(source.folder)) &&
      has_artifact_outside(source, root))
    return std::format("the cached result is not under the root {}", root);
  if (const std::string damaged = damaged_output(job.component(), source); !damaged.empty()) {
    store::drop_result(context_.database, key.hash(), source.id);
    return std::format("the cached output '{}' was gone or altered", damaged);
  }
  // The author's key stands for all that the step reads.
  return key.custom.empty() ? dependencies_.find_change(source, job) : "";
}

void StepCache::add(const plan::Job& job, const store::Step& step, int64_t access_list,
                    bool uses_input_paths) {
  const std::string key = CacheKey::from_text(step.cache_key).hash();
  std::unordered_set<std::string> uris;
  visit_input_artifacts(job, [&](const std::string& /*name*/, const Json& artifact) {
    uris.insert(plan::path_of(text_of(artifact["uri"])));
  });
  const bool names_an_input =
      std::ranges::any_of(uris, [&](const std::string& path) { return contains(step.outputs, path); });
  store::index_result(context_.database, key, step,
                      names_an_input || uses_input_paths ? input_places(job) : "", access_list);
}

std::string StepCache::damaged_output(const plan::Component& component, const store::Step& step) {
  const Json outputs = store::stored_json(step.outputs);
  const Json* sibling_owner = nullptr;
  for (const auto& [name, port] : component.outputs) {
    if (!port.is_artifact()) continue;
    for (const Json& json : member(outputs, name)) {
      const auto artifact = json.get<Artifact>();
      if (!is_intact(artifact, context_.digests) ||
          (targets::is_far(artifact.uri) && !artifact.is_external() &&
           context_.target.signature_of(artifact.uri).value_or(artifact.signature) != artifact.signature))
        return name;
      if (json.contains(storage::kSiblingDigestKey) && !targets::is_far(artifact.uri)) sibling_owner = &json;
    }
  }
  const auto compute_digest = [&](const std::string& path) { return context_.digests.of(path); };
  if (sibling_owner != nullptr && (*sibling_owner)[storage::kSiblingDigestKey] !=
                                      storage::digest_sibling_files(step.folder, outputs, compute_digest))
    return text_of((*sibling_owner)["name"]);
  return "";
}

std::vector<store::Link> StepCache::links(const plan::Call& call, const plan::Values& outputs) const {
  std::vector<store::Link> links;
  visit_input_artifacts(call, [&](const std::string& name, const Json& json) {
    auto& artifact = links.emplace_back(store::Link{false, name, json.get<Artifact>()}).artifact;
    const auto known = outside_digests_.find(artifact.uri);
    if (artifact.is_external() && known != outside_digests_.end() && call.task->use_cache)
      artifact.digest = known->second;
  });
  for (const auto& [name, port] : call.component().outputs) {
    const plan::Value value = port.is_artifact() ? plan::value_named(outputs, name) : nullptr;
    if (!value) continue;
    for (const Json& json : *value) links.push_back({true, name, json.get<Artifact>()});
  }
  return links;
}

}  // namespace cogway::runner
