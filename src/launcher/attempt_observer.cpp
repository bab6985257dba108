#include "launcher/attempt_observer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "container_init/protocol.hpp"
#include "launcher/log.hpp"
#include "launcher/process_tree.hpp"

namespace cogway::launcher {
namespace {

using observation::Access;
using observation::AccessList;

std::optional<Json> read_json_file(const std::string& path) {
  const auto text = read_file_if_present(path);
  Json json = text ? Json::parse(*text, nullptr, false) : Json();
  return json.contains("accesses") ? std::optional(std::move(json)) : std::nullopt;
}

void append_access_list(AccessList& list, const AccessList& other) {
  list.accesses.append_range(other.accesses);
  if (list.uncacheable_reason.empty()) list.uncacheable_reason = other.uncacheable_reason;
  list.may_use_buckets = list.may_use_buckets || other.may_use_buckets;
  list.uses_input_paths = list.uses_input_paths || other.uses_input_paths;
  list.must_run_unobserved = list.must_run_unobserved || other.must_run_unobserved;
}

// The members of a gang on the host share one monitor.
std::optional<observation::Scope> merge_host_scopes(const std::vector<observation::Scope>& scopes) {
  std::optional<observation::Scope> merged;
  for (const auto& scope : scopes) {
    if (scope.is_container) continue;
    if (!merged) {
      merged = scope;
      continue;
    }
    merged->mounts.insert(scope.mounts.begin(), scope.mounts.end());
    merged->ignored_paths.append_range(scope.ignored_paths);
  }
  return merged;
}

void remove_secret_paths(AccessList& list, const Strings& secrets) {
  if (secrets.empty()) return;
  // Shorter secrets, such as a user name or a port, occur in paths by chance.
  constexpr size_t kMinSecretLength = 8;
  Strings long_secrets = secrets;
  std::erase_if(long_secrets, [](const std::string& secret) { return secret.size() < kMinSecretLength; });
  Mask mask(long_secrets);
  list.uncacheable_reason = mask.pass(list.uncacheable_reason, true);
  if (std::erase_if(list.accesses,
                    [&](const Access& access) { return mask.pass(access.path, true) != access.path; }) > 0)
    list.uncacheable_reason = "it used a path that contains a secret";
}

}  // namespace

AttemptObserver::AttemptObserver(const Request& request) : request_(request) {
  if (const auto json = read_json_file(get_checkpoint_accesses_path(settings_.checkpoint_directory)))
    previous_list_ = observation::parse_access_list(*json);
  must_run_unobserved_ = previous_list_ && previous_list_->must_run_unobserved;
  if (list_folder(settings_.checkpoint_directory).empty()) {
    previous_list_.reset();
  } else {
    has_unrecorded_checkpoint_ = !previous_list_;
  }
  for (const auto& path : map_named_paths()) {
    if (!exists(path.local) || (is_folder(path.local) && fs::is_empty(path.local)))
      initially_empty_paths_.insert(path.local);
  }

  const auto scope = merge_host_scopes(settings_.scopes);
  if (scope && !must_run_unobserved_) monitor_ = observation::Monitor::get_instance();
  if (monitor_ == nullptr) return;
  // In a user namespace, setuid programs fail whether observed or not.
  const bool can_use_setuid = std::ranges::all_of(request.processes, [](const Process& process) {
    return process.mounts.empty() && process.guard.covers.empty();
  });
  must_run_unobserved_ = can_use_setuid && settings_.mentions_sudo && monitor_->disables_setuid();
  if (must_run_unobserved_) {
    monitor_ = nullptr;
    return;
  }
  monitor_->begin(*scope,
                  {.can_use_setuid = can_use_setuid, .kill_step = [] { signal_descendants(SIGKILL, {}); }});
}

std::string AttemptObserver::get_report_path(size_t process_index) const {
  return std::format("{}/accesses-{}", settings_.report_directory, process_index);
}

std::string AttemptObserver::make_container_fields(const Process& process) const {
  if (must_run_unobserved_) return "";
  const auto index = static_cast<size_t>(&process - request_.processes.data());
  return static_cast<char>(container_init::kObservedScope) + dump(settings_.scopes.at(index)) + '\0' +
         static_cast<char>(container_init::kAccessReport) + get_report_path(index) + '\0';
}

AccessList AttemptObserver::finish(bool has_succeeded) {
  AccessList list;
  bool is_complete = true;
  if (monitor_ != nullptr) {
    auto result = std::exchange(monitor_, nullptr)->finish();
    list = std::move(result.list);
    is_complete = result.is_complete;
  } else if (!std::ranges::all_of(settings_.scopes, &observation::Scope::is_container)) {
    is_complete = false;
  }
  for (size_t i = 0; i < settings_.scopes.size(); ++i) {
    if (!settings_.scopes[i].is_container) continue;
    const auto report = read_json_file(get_report_path(i));
    is_complete = is_complete && report && report->value("is_complete", false);
    if (report) append_access_list(list, observation::parse_access_list(*report));
  }
  if (!is_complete && has_succeeded) add_named_paths(list);
  // The server of a mounted bucket is not among the step's processes.
  list.may_use_buckets = list.may_use_buckets || !is_complete || !request_.staging.buckets.empty();
  if (previous_list_) merge_previous_accesses(list, *previous_list_);
  if (has_unrecorded_checkpoint_)
    list.uncacheable_reason =
        "it resumed from the checkpoint of an attempt whose file accesses were not recorded";
  remove_secret_paths(list, request_.secrets);

  const bool is_stopped = list.must_run_unobserved;
  list.must_run_unobserved = is_stopped || must_run_unobserved_;
  // Without a complete list, the runner decides by other means whether the checkpoint's code has changed.
  if (!has_succeeded &&
      (list.must_run_unobserved || (is_complete && !list_folder(settings_.checkpoint_directory).empty())))
    write_file(get_checkpoint_accesses_path(settings_.checkpoint_directory),
               dump(serialize_access_list(list)));
  list.must_run_unobserved = is_stopped;
  return list;
}

std::vector<observation::MappedPath> AttemptObserver::map_named_paths() const {
  std::vector<observation::MappedPath> mapped_paths;
  for (const auto& scope : settings_.scopes) {
    Strings paths = settings_.named_paths;
    // Volumes. A directory that is mounted on itself only stays visible, and counts if it is named.
    for (const auto& [target, source] : scope.mounts) {
      if (!observation::is_bucket_path(target) && target != source) paths.push_back(target);
    }
    if (paths.empty()) continue;
    const observation::PathMap path_map(scope, false);
    for (const auto& path : paths) {
      auto mapped = path_map.map_path(path);
      if (mapped && !std::ranges::contains(mapped_paths, mapped->stored, &observation::MappedPath::stored))
        mapped_paths.push_back(std::move(*mapped));
    }
  }
  return mapped_paths;
}

void AttemptObserver::add_named_paths(AccessList& list) const {
  observation::Fingerprinter fingerprinter(settings_.scopes.front().state_directory);
  for (const auto& path : map_named_paths()) {
    const auto tree = path.stored.empty()
                          ? std::nullopt
                          : fingerprinter.scan_tree(path.local, observation::kMaxNamedTreeEntries);
    if (!tree) {
      list.uncacheable_reason =
          std::format("its file accesses could not be observed, and {} cannot be scanned instead",
                      path.stored.empty() ? "a volume that it mounts" : excerpt(path.stored, 300));
      return;
    }
    const bool has_changed = tree->change_time_ns > start_time_ns_;
    const bool is_output = initially_empty_paths_.contains(path.local) ||
                           std::ranges::any_of(list.accesses, [&](const Access& access) {
                             return access.is_written && is_inside(access.path, path.stored);
                           });
    if (has_changed && !is_output)
      list.uncacheable_reason = std::format(
          "its file accesses could not be observed, and {} changed while it ran", excerpt(path.stored, 300));
    list.accesses.push_back({Access::Kind::Tree, path.stored, tree->fingerprint, has_changed && is_output});
  }
}

}  // namespace cogway::launcher
