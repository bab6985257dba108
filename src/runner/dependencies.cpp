#include "runner/dependencies.hpp"

#include <algorithm>
#include <ranges>

#include "launcher/attempt_observer.hpp"
#include "observation/fingerprints.hpp"
#include "runner/cache_key.hpp"
#include "storage/rclone.hpp"
#include "store/observed_accesses.hpp"
#include "targets/named_locations.hpp"
#include "targets/routes.hpp"

namespace cogway::runner {
namespace {

using observation::Access;
using observation::AccessList;

// Thousands of steps in a loop may share one list.
constexpr Millis kVerdictLifetime = 1000;
// Validating more accesses than this takes long enough to let other processes have the store.
constexpr size_t kMaxAccessesInTransaction = 256;

std::string resolve_stored_path(const std::string& path, const storage::BucketFolders& buckets) {
  if (!observation::is_bucket_path(path)) return path;
  // In reverse order, the longest prefix comes first.
  for (const auto& [uri, directory] : std::views::reverse(buckets)) {
    if (const std::string mount_point = plan::path_of(uri); is_inside(path, mount_point))
      return directory + path.substr(mount_point.size());
  }
  return path;
}

std::string describe_change(const Access& access) {
  const std::string path = excerpt(access.path, 300);
  if (access.is_written) return std::format("{} is not as the step wrote it", path);
  switch (access.kind) {
    case Access::Kind::Listing:
    case Access::Kind::ImportListing:
      return std::format("the directory {}, which it listed, has other entries", path);
    case Access::Kind::Program: return std::format("PATH no longer leads to {}, which it ran", path);
    case Access::Kind::Link: return std::format("the link {} has another target", path);
    case Access::Kind::Tree:
    case Access::Kind::Bucket: return std::format("the content of {} has changed", path);
    default:
      return access.fingerprint.signature == storage::kAbsent
                 ? std::format("{}, which it looked for, exists now", path)
                 : std::format("{}, which it read, has changed", path);
  }
}

}  // namespace

const targets::Settings& Dependencies::get_settings(const plan::Job& job) const {
  return targets::settings_named(job.target, context_.settings);
}

std::optional<BucketState> Dependencies::get_bucket_state(const std::string& uri,
                                                          const targets::Settings& settings) {
  const auto path = storage::local_path(uri, settings.buckets);
  const auto remote = path ? std::nullopt : storage::remote_of(uri);
  if (!path && !remote) return std::nullopt;
  context_.database.commit();
  try {
    if (remote) {
      const storage::Listing listing = storage::list_remote(*remote);
      return BucketState{{listing.signature}, listing.files == 0};
    }
    const auto tree = observation::Fingerprinter(context_.state_directory)
                          .scan_tree(*path, observation::kMaxNamedTreeEntries);
    return tree ? std::optional(BucketState{tree->fingerprint, tree->is_empty}) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

BucketStates Dependencies::snapshot_buckets(const plan::Job& job) {
  const targets::Settings& settings = get_settings(job);
  const targets::NamedLocations named = targets::find_named_locations(job, settings);
  BucketStates states;
  if (named.has_unknown_bucket) states["a bucket whose name it computes"];
  for (const auto& uri : named.uris) {
    // On this machine a mapped bucket is reached through files, which are observed, or through Cogway's
    // server.
    if (job.is_elsewhere || settings.redirects_vertex || !storage::local_path(uri, settings.buckets))
      states[uri] = get_bucket_state(uri, settings);
  }
  return states;
}

void Dependencies::add_buckets(const plan::Job& job, const store::Step& step,
                               const BucketStates& initial_states, AccessList& list) {
  if (!list.may_use_buckets) return;
  BucketStates final_states = snapshot_buckets(job);
  std::set<std::string> output_uris;
  for (const Json& value : store::stored_json(step.outputs)) {
    for (const Json& json : plan::holds_artifacts(value) ? value : Json::array()) {
      const auto artifact = json.get<plan::Artifact>();
      if (!artifact.is_external() || !plan::is_remote(artifact.uri) || !artifact.digest.empty()) continue;
      // Models and datasets of Vertex AI have URIs too, which hold no objects.
      if (auto state = get_bucket_state(artifact.uri, get_settings(job)))
        final_states[artifact.uri] = std::move(state);
      output_uris.insert(artifact.uri);
    }
  }
  for (const auto& [uri, state] : final_states) {
    if (!state) {
      list.uncacheable_reason =
          std::format("it may have used {}, which cannot be listed from here", excerpt(uri, 300));
      continue;
    }
    const auto initial = initial_states.find(uri);
    const bool is_known = initial != initial_states.end() && initial->second.has_value();
    const bool is_same = is_known && initial->second->fingerprint.matches(state->fingerprint);
    const bool is_output = output_uris.contains(uri) || (is_known && initial->second->is_empty);
    if (!is_same && !is_output)
      list.uncacheable_reason = std::format(
          "{} may have changed while it ran, and it may have read that through an API", excerpt(uri, 300));
    list.accesses.push_back({Access::Kind::Bucket, uri, state->fingerprint, !is_same});
  }
}

bool Dependencies::is_unchanged(const Access& access, const targets::Settings& settings) {
  if (access.kind == Access::Kind::Bucket) {
    const auto state = get_bucket_state(access.path, settings);
    return state && state->fingerprint.matches(access.fingerprint);
  }
  if (access.kind == Access::Kind::Tree) context_.database.commit();
  return observation::is_unchanged(access, resolve_stored_path(access.path, settings.buckets),
                                   context_.state_directory);
}

AccessList Dependencies::load_list(int64_t list) {
  AccessList loaded =
      observation::parse_access_list(store::stored_json(store::load_access_list(context_.database, list)));
  if (loaded.accesses.size() > kMaxAccessesInTransaction) context_.database.commit();
  return loaded;
}

std::string Dependencies::find_change(const store::Step& step, const plan::Job& job) {
  const int64_t list = store::find_access_list(context_.database, step.id);
  if (list == 0) return "";
  Verdict& verdict = verdicts_[{list, job.target}];
  if (verdict.expiry_time <= context_.world.now()) {
    verdict = {};
    for (const Access& access : load_list(list).accesses) {
      if (access.kind == Access::Kind::Appended) verdict.appended_path = access.path;
      if (is_unchanged(access, get_settings(job))) continue;
      verdict.change = describe_change(access);
      break;
    }
    verdict.expiry_time = context_.world.now() + kVerdictLifetime;
  }
  // Other steps may share a log. But a reader of its last line must not get that of another version of this
  // step.
  if (verdict.change.empty() && !verdict.appended_path.empty() &&
      store::has_later_execution(context_.database, step))
    return std::format("it appends to {}, and has run since", excerpt(verdict.appended_path, 300));
  return verdict.change;
}

std::string Dependencies::find_change_since(const store::Step& step, const plan::Job& job,
                                            bool checks_reads) {
  const int64_t list = store::find_access_list(context_.database, step.is_cached() ? step.source : step.id);
  if (list == 0) return "";
  if (!last_writers_) {
    std::map<int64_t, int64_t> last_steps;
    for (const auto& [id, each] : store::list_run_access_lists(context_.database, context_.run.number))
      last_steps[each] = id;
    last_writers_.emplace();
    for (const auto& [each, id] : last_steps) {
      for (const Access& access : load_list(each).accesses) {
        if (!access.is_written) continue;
        // Of several writers, any may have been the last.
        if (const auto [writer, is_new] = last_writers_->try_emplace(access.path, id); !is_new)
          writer->second = INT64_MAX;
      }
    }
  }
  for (const Access& access : load_list(list).accesses) {
    const auto writer = last_writers_->find(access.path);
    // Only a file can be told from what later steps have added to a directory or a bucket.
    const bool is_written_file =
        access.kind == Access::Kind::Path && access.fingerprint.signature != storage::kAbsent;
    const bool counts = access.is_written ? is_written_file : checks_reads;
    if (counts && (writer == last_writers_->end() || writer->second <= step.id) &&
        !is_unchanged(access, get_settings(job)))
      return describe_change(access);
  }
  return "";
}

bool Dependencies::has_checkpoint_input_changed(const store::Step& step, const plan::Job& job) {
  const auto text = read_file_if_present(
      launcher::get_checkpoint_accesses_path(context_.checkpoints_directory + "/" + job.step_id()));
  const Json json = Json::parse(text.value_or(""), nullptr, false);
  if (json.contains("accesses")) {
    // A file that has appeared is most likely the fix for the failure.
    return std::ranges::any_of(observation::parse_access_list(json).accesses, [&](const Access& access) {
      return access.kind == Access::Kind::Path && !access.is_written &&
             access.fingerprint.signature != storage::kAbsent &&
             !observation::is_installed_software(access.path) && !is_unchanged(access, get_settings(job));
    });
  }
  const auto attempts = store::attempts_of(context_.database, step.id);
  if (attempts.empty()) return false;
  Strings code_directories{CacheKey::from_text(step.cache_key).outside[targets::kMappedDirectoryPart]};
  for (const auto& attachment : job.program().attachments) {
    if (attachment.kind == plan::Attachment::Kind::LocalCopy) code_directories.push_back(attachment.source);
  }
  const auto is_code = [](const std::string& name) { return name.ends_with(".py") || name.ends_with(".sh"); };
  const storage::Filter filter{.left_out = {context_.state_directory}, .is_code = true};
  return std::ranges::any_of(code_directories, [&](const std::string& directory) {
    return is_folder(directory) &&
           std::ranges::any_of(
               storage::changed_between(directory, filter, attempts.back().started, INT64_MAX), is_code);
  });
}

}  // namespace cogway::runner
