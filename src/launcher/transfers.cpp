#include "launcher/transfers.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.hpp"
#include "plan/artifact.hpp"
#include "storage/content.hpp"
#include "storage/rclone.hpp"

namespace cogway::launcher {
namespace {

constexpr Millis kLockInterval = 100;
constexpr Millis kFirstRetry = 1000;
constexpr Millis kLongestRetry = 60'000;
constexpr size_t kComplaintLines = 5;

// Links are uploaded as what they lead to, so one that leads nowhere, or in a circle, cannot be.
void drop_bad_links(const std::string& artifact, Log& log) {
  for (const auto& path : fs::is_symlink(artifact) ? Strings{artifact} : storage::links_in(artifact)) {
    std::error_code failure;
    const std::string target = fs::canonical(path, failure);
    if (!failure && !is_inside(fs::canonical(parent_of(path)).string(), target)) continue;
    log.say(std::format("the link {} leads nowhere or in a circle, and is left out", path));
    fs::remove(path, failure);
  }
}

}  // namespace

void Transfers::wait(Millis duration) {
  supervisor_.pause(duration);
  if (supervisor_.stop()) throw Stopped();
}

std::optional<std::string> Transfers::transfer(const std::string& verb, const std::string& from,
                                               const std::string& to) {
  Process rclone{.argv = storage::transfer_command(verb, from, to),
                 .environment = request_.tool_environment,
                 .working_folder = "/"};
  rclone.environment[kAttemptVariable] = request_.traces.attempt;
  const Supervised end = supervisor_.run({&rclone});
  if (supervisor_.stop() && end.stop) throw Stopped();
  if (end.stop) bad_environment("{}", end.stop->detail);
  if (end.status == 0) return std::nullopt;
  return join(last_lines(log_.path(), kComplaintLines), "\n");
}

void Transfers::fetch(const Download& wanted, const std::string& path) {
  log_.say("downloading " + wanted.uri);
  if (const auto complaints = transfer("copyto", wanted.remote, path))
    bad_environment("cannot download {}: {}", wanted.uri, storage::cause_in(*complaints));
}

void Transfers::download(const Download& wanted) {
  const std::string folder = parent_of(wanted.path);
  make_folders(folder);
  if (wanted.signature.empty()) {
    fetch(wanted, wanted.path);
    return;
  }
  const Fd lock = open_file(folder + "/.lock", O_RDWR | O_CREAT);
  while (!try_lock(lock)) wait(kLockInterval);
  utimensat(AT_FDCWD, folder.c_str(), nullptr, 0);  // For gc.
  if (exists(wanted.path)) return;

  // It has this name until it is whole. The files that an interrupted attempt finished are kept.
  const std::string partial = folder + "/.partial";
  fetch(wanted, partial);
  if (storage::list_remote(wanted.remote, request_.tool_environment).signature != wanted.signature) {
    remove_tree(partial);
    bad_environment("{} changed while it was downloaded. Resume the run once nothing writes to it",
                    wanted.uri);
  }
  storage::flush_to_disk(partial);
  fs::rename(partial, wanted.path);
}

void Transfers::clear_publication() {
  const Publication& place = request_.publication;
  if (!place.may_hold_leftovers) return;
  const Finished deleted = storage::ask_rclone({"delete", "--", place.remote}, request_.tool_environment);
  if (deleted.status != 0)
    bad_environment("cannot clear {}: {}", place.uri, storage::cause_in(deleted.errors));
}

void Transfers::publish(Json& outputs) {
  if (request_.publication.uri.empty()) return;
  for (const auto& output : request_.outputs) {
    if (output.type != plan::Type::Artifacts) continue;
    for (Json& artifact : outputs[output.name]) publish_artifact(artifact);
  }
}

void Transfers::publish_artifact(Json& json) {
  auto artifact = json.get<plan::Artifact>();
  const std::string path = artifact.uri;
  if (!is_inside(path, request_.output_folder)) return;
  const std::string below = path.substr(request_.output_folder.size());
  const std::string remote = request_.publication.remote + below;
  artifact.uri = request_.publication.uri + below;
  drop_bad_links(path, log_);
  if (exists(path)) log_.say("uploading " + artifact.uri);
  std::optional<storage::Listing> listing;
  for (Millis delay = kFirstRetry; !listing; delay = std::min(delay * 2, kLongestRetry)) {
    try {
      if (const auto complaints = exists(path) ? transfer("copyto", path, remote) : std::nullopt)
        bad_environment("{}", storage::cause_in(*complaints));
      listing = storage::list_remote(remote, request_.tool_environment);
    } catch (const Error& error) {
      if (storage::is_refusal(error.what()))
        bad_environment("cannot upload {}{}: {}", artifact.uri,
                        request_.lasting_folders.empty() ? ", which is still at " + path : "", error.what());
      log_.say(std::format("the upload failed, and is tried again in {}: {}", format_duration(delay),
                           error.what()));
      wait(delay);
    }
  }
  artifact.digest = listing->signature;
  artifact.signature.clear();
  json = artifact;
  // A copy with links is not what a download would give.
  if (request_.publication.downloads.empty() || !exists(path) || fs::is_symlink(path) ||
      !storage::link_targets(path).empty())
    return;
  const std::string kept = storage::download_path(request_.publication.downloads, artifact.uri, *listing);
  storage::flush_to_disk(path);
  make_folders(parent_of(kept));
  std::error_code ignored;  // A later step can download it.
  fs::rename(path, kept, ignored);
}

}  // namespace cogway::launcher
