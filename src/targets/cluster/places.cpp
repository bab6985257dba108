#include "targets/cluster/places.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "plan/artifact.hpp"
#include "storage/rclone.hpp"
#include "targets/cluster/http.hpp"
#include "targets/cluster/network_errors.hpp"
#include "targets/cluster/portable_program.hpp"
#include "targets/marked_secrets.hpp"

namespace cogway::targets {
namespace {

// A link ends with the credentials that signed it, which may be short-lived.
constexpr Millis kLinkLifetime = 600'000;

// The entry with the longest key, or value, that holds `text`.
template <typename Part>
const std::pair<const std::string, std::string>* innermost(const std::map<std::string, std::string>& map,
                                                           const std::string& text, Part part) {
  const std::pair<const std::string, std::string>* found = nullptr;
  for (const auto& entry : map) {
    if (is_inside(text, entry.*part) && (found == nullptr || (entry.*part).size() > (found->*part).size()))
      found = &entry;
  }
  return found;
}

using Entry = std::pair<const std::string, std::string>;

[[noreturn]] void throw_bucket_error(const std::string& message) {
  if (is_transient_failure(message) && !storage::is_refusal(message)) throw Outage(message);
  bad_environment("{}", message);
}

int64_t get_remote_size(const std::string& remote) {
  try {
    return storage::list_remote(remote).bytes;
  } catch (const Error& error) {
    throw_bucket_error(error.what());
  }
}

}  // namespace

Environment given_variables(const Settings& settings) {
  Environment variables;
  for (const auto* sources : {&settings.variables, &settings.secrets}) {
    for (const auto& [name, source] : *sources) {
      if (const auto value = source.read())
        variables[name] = reveal_secrets(std::string(trim(*value)), settings);
    }
  }
  return variables;
}

Places::Places(const Surroundings& around, const Settings& settings,
               std::map<std::string, std::string> mounted)
    : around_(around), settings_(settings), mounted_(std::move(mounted)) {
  for (const auto& [uri, folder] : settings.buckets) folders_[uri] = fs::weakly_canonical(folder);
  for (const auto& [name, folder] : settings.claims)
    folders_["claim://" + name] = fs::weakly_canonical(folder);
  root_ = !settings.far_root.empty()       ? settings.far_root
          : plan::is_remote(settings.root) ? settings.root
                                           : settings.root_uri;
  // A folder that stands for a bucket is out of the jobs' reach.
  if (local_path(root_) && !mounted_path(root_)) root_.clear();
  if (!root_.empty()) run_root_ = root_ + "/" + around.facts.id;
}

std::optional<std::string> Places::mounted_path(const std::string& uri) const {
  const Entry* entry = innermost(mounted_, uri, &Entry::first);
  return entry != nullptr ? std::optional(entry->second + uri.substr(entry->first.size())) : std::nullopt;
}

std::string Places::uri_of(const std::string& path) const {
  const Entry* entry = innermost(folders_, path, &Entry::second);
  const std::string uri = entry != nullptr ? entry->first + path.substr(entry->second.size()) : path;
  return mounted_path(uri) ? uri : path;
}

std::string Places::stored_form(const std::string& job_path) const {
  const Entry* entry = innermost(mounted_, job_path, &Entry::second);
  if (entry == nullptr) return job_path;
  const std::string uri = entry->first + job_path.substr(entry->second.size());
  return local_path(uri).value_or(uri);
}

std::string Places::remote_here(const std::string& uri) const {
  const auto path = local_path(uri);
  return path ? *path : storage::require_remote(uri);
}

std::string Places::remote_there(const std::string& uri) const {
  if (local_path(uri))
    bad_environment(
        "a folder of this machine stands for {0}, but steps on {1} cannot see it. Name a claim for {0} under "
        "the target's mounts, or use the real bucket",
        plan::bucket_of(uri), settings_.name);
  if (auto remote = storage::remote_elsewhere(uri, given_variables(settings_))) return std::move(*remote);
  bad_environment(
      "steps on {} cannot reach {}. Give the target's env an AWS_ENDPOINT_URL, or use a gs:// or s3:// "
      "bucket",
      settings_.name, excerpt(uri, 200));
}

void Places::require_uploads(std::string_view what) const {
  if (run_root_.empty() || (is_far(run_root_) && !local_path(run_root_)))
    bad_environment(
        "{} must get to {}, which takes a root that this machine can write to. Give the target a bucket as "
        "its root",
        what, settings_.name);
}

void Places::copy(const std::string& path, const std::string& uri) const {
  const Finished copied =
      run_program(storage::transfer_command("copyto", path, remote_here(uri)), storage::rclone_environment());
  if (copied.status != 0)
    throw_bucket_error(
        std::format("cannot upload {} to {}: {}", path, uri, storage::cause_in(copied.errors)));
}

std::string Places::upload(const std::string& path) {
  require_uploads(path);
  const std::string state = hash_of(path + storage::signature_of(path).text);
  if (const auto known = uploads_.find(state); known != uploads_.end()) return known->second;
  const std::string uri =
      std::format("{}/.transit/{}/{}", run_root_, state, file_name_for(fs::path(path).filename().string()));
  around_.say(std::format("uploading {} ({}) for {}", path, format_bytes(disk_usage(path)), settings_.name));
  copy(path, uri);
  return uploads_[state] = uri;
}

void Places::put(const std::string& uri, std::string_view content) const {
  const std::string folder = around_.home.scratch(around_.facts.id);
  const std::string file = folder + "/upload-" + hash_of(uri);  // A retry overwrites it.
  make_folders(folder);
  write_file(file, content, 0600);
  copy(file, uri);
  remove_tree(file);
}

std::string Places::joined(const Strings& files) const {
  Hasher state;
  for (const auto& file : files) state.field(storage::signature_of(file).text);
  std::string path = std::format("{}/rclone-{}", around_.home.tools(), state.hex());
  if (exists(path)) return path;
  std::string content;
  for (const auto& file : files) content += read_file(file, SIZE_MAX);
  publish_file(path, content);
  return path;
}

launcher::ToolPack Places::tool_pack() {
  const auto uri = [&] { return std::format("{}/.cogway/rclone-{}", root_, pack_.digest); };
  if (pack_.digest.empty()) {
    launcher::ToolPack pack;
    const Strings files = files_of_program(find_program("rclone").value());
    for (const auto& file : files) pack.files.emplace_back(fs::path(file).filename(), fs::file_size(file));
    const std::string whole = joined(files);
    pack.digest = around_.digest_of(whole, {});
    const std::string place = std::format("{}/.cogway/rclone-{}", root_, pack.digest);
    if (const auto size = static_cast<int64_t>(fs::file_size(whole));
        get_remote_size(remote_here(place)) != size) {
      around_.say(std::format("uploading rclone ({}) to {}, for pods to fetch", format_bytes(size), root_));
      copy(whole, place);
    }
    pack_ = std::move(pack);
  }
  if (now() - pack_signed_at_ < kLinkLifetime) return pack_;
  // The link is for the store's address as pods see it, which this machine must not try.
  Environment signer = given_variables(settings_);
  if (!signer.contains("AWS_ACCESS_KEY_ID")) signer.clear();
  if (!signer.empty()) signer.try_emplace("AWS_SESSION_TOKEN", "");
  signer.insert(storage::rclone_environment().begin(), storage::rclone_environment().end());
  const Finished link =
      storage::ask_rclone({"link", "--expire=7d", "--s3-no-head-object", "--", remote_there(uri())}, signer);
  if (link.status != 0)
    throw_bucket_error(std::format("cannot make a link to {}: {}. Give the target a tools_image", uri(),
                                   storage::cause_in(link.errors)));
  pack_.url = trim(link.output);
  pack_signed_at_ = now();
  return pack_;
}

void Places::sweep() {
  if (run_root_.empty() || (is_far(run_root_) && !local_path(run_root_))) return;
  uploads_.clear();
  if (const auto path = local_path(run_root_ + "/.transit")) {
    remove_tree(*path);
  } else {
    storage::ask_rclone({"delete", "--", remote_here(run_root_ + "/.transit")});
  }
}

}  // namespace cogway::targets
