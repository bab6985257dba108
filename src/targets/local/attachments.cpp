#include "targets/local/attachments.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/hash.hpp"
#include "plan/command.hpp"
#include "storage/content.hpp"
#include "storage/rclone.hpp"
#include "storage/upload_list.hpp"
#include "targets/local/machine.hpp"

namespace cogway::targets::local {
namespace {

using plan::Attachment;
using AttachmentKind = Attachment::Kind;

void require_path(const std::string& path) {
  if (!exists(path))
    bad_environment(
        "it uploads {}, which does not exist. Relative paths start from the folder that cogway is run in",
        path);
}

}  // namespace

void require_fuse(const std::string& uri) {
  if (has_fuse()) return;
  bad_environment(
      "mounting {0} takes FUSE. Install the package fuse3, or let a folder stand in with --bucket {0}=FOLDER",
      plan::bucket_of(uri));
}

Strings buckets_under_gcs(const Strings& words, const Settings& settings) {
  if (std::ranges::none_of(words, [](const std::string& word) { return contains(word, "/gcs"); })) return {};
  std::set<std::string> names;
  for (const auto& word : words) {
    for (const auto* prefix : {"/gcs/", "gs://"}) storage::find_bucket_names(word, prefix, names);
  }
  Strings buckets;
  for (const auto& name : names) {
    if (!storage::is_mapped("gs://" + name, settings.buckets) && !exists("/gcs/" + name))
      buckets.push_back("gs://" + name);
  }
  return buckets;
}

std::string Attachments::uri_of(const Attachment& attachment) const {
  if (!attachment.is_any_store) return attachment.source;
  const std::string name = attachment.source.substr(attachment.source.find("://"));
  const Strings uris{attachment.source, "s3" + name, "gs" + name, "r2" + name, "minio" + name};
  auto chosen = std::ranges::find_if(
      uris, [&](const std::string& uri) { return storage::is_mapped(uri, settings_.buckets); });
  if (chosen == uris.end())
    chosen = std::ranges::find_if(uris,
                                  [](const std::string& uri) { return storage::remote_of(uri).has_value(); });
  return chosen == uris.end() ? attachment.source : *chosen;
}

std::optional<std::string> Attachments::snapshot_of(const std::string& path) const {
  const std::string snapshot = snapshots_ + "/" + hash_of(path);
  return exists(snapshot) ? std::optional(snapshot) : std::nullopt;
}

void Attachments::inspect(const plan::Job& job, Findings& findings) {
  for (const auto& attachment : job.program().attachments) {
    wanted_.try_emplace(&attachment, job.path);
    findings.attempt(job.path, [&] {
      if (attachment.kind == AttachmentKind::LocalCopy && !snapshot_of(attachment.source)) {
        require_path(attachment.source);
        if (attachment.target == "~/sky_workdir" && !is_folder(attachment.source))
          bad_environment("its workdir {} is not a folder. Give the folder that it is in", attachment.source);
      }
      if (attachment.kind == AttachmentKind::BucketCopy || attachment.kind == AttachmentKind::BucketMount)
        inspect_bucket(attachment, job, findings);
    });
  }
  const bool mounts_buckets =
      settings_.kind == targets::Kind::Local || (settings_.kind == targets::Kind::Slurm && !settings_.is_far);
  if (!job.program().wants_own_machine && mounts_buckets) inspect_named_buckets(job, findings);
}

bool Attachments::has_bucket(const std::string& uri) {
  if (!has_bucket_.contains(uri)) has_bucket_[uri] = storage::bucket_exists(uri);
  return has_bucket_[uri];
}

void Attachments::inspect_bucket(const Attachment& attachment, const plan::Job& job, Findings& findings) {
  for (const auto& entry : attachment.uploads)
    findings.attempt(job.path, [&] { require_path(entry.second); });
  const std::string uri = uri_of(attachment);
  const std::string bucket = plan::bucket_of(uri);
  const bool may_be_filled =
      promised_.contains(bucket) || attachment.may_create || attachment.kind == AttachmentKind::BucketMount;
  if (attachment.kind == AttachmentKind::BucketMount || attachment.may_create) promised_.insert(bucket);
  const auto report_nothing_at = [&](const std::string& place) {
    const std::string message = std::format("it copies {}, but there is nothing {}", uri, place);
    if (job.task->needs.empty()) bad_environment("{}", message);
    findings.warn(Blame::Environment, job.path, message + ", unless an earlier task makes it");
  };
  if (const auto path = storage::local_path(uri, settings_.buckets)) {
    if (!exists(*path) && !may_be_filled) report_nothing_at("at " + *path);
    return;
  }
  storage::require_remote(uri);
  if (attachment.kind == AttachmentKind::BucketMount && settings_.kind == targets::Kind::Local)
    require_fuse(uri);
  if (has_bucket(attachment.may_create ? bucket : uri)) {
    if (uri != bucket && !may_be_filled && !storage::holds_anything(uri)) report_nothing_at("there");
  } else if (attachment.may_create) {
    findings.note(Blame::Environment, job.path,
                  std::format("the bucket {} does not exist, and will be created", bucket));
    promised_.insert("new " + bucket);
  } else if (!promised_.contains("new " + bucket)) {
    bad_environment("the bucket {} does not exist. Create it, or correct its name", bucket);
  }
}

void Attachments::inspect_named_buckets(const plan::Job& job, Findings& findings) const {
  const Strings words = plan::known_words(job);
  for (const auto& bucket : buckets_under_gcs(words, settings_)) {
    // Within code or a longer text, the path may never be opened.
    const std::string path = plan::path_of(bucket);
    const auto is_that_path = [&](std::string_view word) {
      return is_inside(word.starts_with('-') ? word.substr(word.find('=') + 1) : word, path);
    };
    if (std::ranges::none_of(words, is_that_path)) continue;
    findings.attempt(job.path, [&] {
      storage::require_remote(bucket);
      require_fuse(bucket);
    });
  }
}

void Attachments::prepare(Findings& findings) {
  for (const auto& entry : wanted_) {
    const Attachment& attachment = *entry.first;
    findings.attempt(entry.second, [&] {
      if (attachment.kind == AttachmentKind::LocalCopy) take_snapshot(attachment);
      if (attachment.kind == AttachmentKind::BucketCopy || attachment.kind == AttachmentKind::BucketMount)
        fill_bucket(attachment);
    });
  }
}

void Attachments::take_snapshot(const Attachment& attachment) {
  const std::string& path = attachment.source;
  if (snapshot_of(path)) return;
  const std::string real = fs::canonical(path);
  const storage::UploadList list =
      storage::list_for_upload(real, {home_.root(), settings_.root}, attachment.target == "~/sky_workdir");
  const bool is_large = list.bytes > kMostCopiedBytes;
  // Only a snapshot is free of ignored files, so nothing else may be uploaded.
  const bool is_uploaded = settings_.is_far || settings_.kind == targets::Kind::Kubernetes ||
                           settings_.kind == targets::Kind::Vertex;
  if (is_large && !is_uploaded) {
    say_(std::format("{} holds {}, so steps get it as it is when they start, ignored files included", path,
                     format_bytes(list.bytes)));
    return;
  }
  const std::string partial = snapshots_ + "/partial";
  remove_tree(partial);
  storage::copy_listed(list, real, partial, is_large);
  storage::flush_to_disk(partial);
  fs::rename(partial, snapshots_ + "/" + hash_of(path));
}

void Attachments::fill_bucket(const Attachment& attachment) {
  const std::string uri = uri_of(attachment);
  if (attachment.may_create && !storage::local_path(uri, settings_.buckets) && !has_bucket(uri)) {
    const Finished made = storage::ask_rclone({"mkdir", "--", storage::require_remote(uri)});
    if (made.status != 0)
      bad_environment("cannot create the bucket {}: {}", uri, storage::cause_in(made.errors));
    has_bucket_[uri] = true;
  }
  for (const auto& [name, path] : attachment.uploads) {
    // A second upload would undo what the steps have written since.
    const std::string receipt = parent_of(snapshots_) + "/uploaded-" + hash_of(uri + "\n" + path);
    if (exists(receipt)) continue;
    upload(fs::canonical(path), is_folder(path) && !name.empty() ? uri + "/" + name : uri);
    make_folders(parent_of(receipt));
    write_file(receipt, "");
  }
}

void Attachments::upload(const std::string& path, const std::string& uri) {
  storage::UploadList list = storage::list_for_upload(path, {home_.root(), settings_.root});
  std::erase_if(list.files, [&](const std::string& file) {
    return fs::is_symlink(path + file) || file.starts_with("/.git/");
  });
  std::erase_if(list.folders, [](const std::string& folder) { return is_inside(folder, "/.git"); });
  const bool is_file = list.folders.empty();
  say_(std::format("uploading {} ({}) to {}", path, format_bytes(list.bytes), uri));
  if (const auto folder = storage::local_path(uri, settings_.buckets)) {
    const std::string to = is_file ? (*folder / fs::path(path).filename()).string() : *folder;
    if (to != path) storage::copy_listed(list, path, to);
    return;
  }
  Strings command = storage::transfer_command("copy", path, storage::require_remote(uri));
  if (!is_file) {
    make_folders(snapshots_);
    write_file(snapshots_ + "/list", join(list.files, "\n"));
    command.insert(command.begin() + 2, "--files-from-raw=" + snapshots_ + "/list");
  }
  const Finished copied = run_program(command, storage::rclone_environment(),
                                      [&](std::string_view line) { say_("  " + excerpt(line, 160)); });
  if (copied.status != 0)
    bad_environment("cannot upload {} to {}: {}", path, uri, storage::cause_in(copied.errors));
}

}  // namespace cogway::targets::local
