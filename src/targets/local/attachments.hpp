#pragma once

#include <set>

#include "base/error.hpp"
#include "plan/job.hpp"
#include "store/home.hpp"
#include "targets/settings.hpp"

namespace cogway::targets::local {

// Below this, data is copied for a step. Above, it is covered where it lies.
constexpr int64_t kMostCopiedBytes = int64_t{1} << 30;

// The local files and the buckets that a run's steps are given.
class Attachments {
 public:
  Attachments(const store::Home& home, const Settings& settings, const std::string& run_id, LineHandler say)
      : home_(home), settings_(settings), snapshots_(home.snapshots(run_id)), say_(std::move(say)) {}

  void inspect(const plan::Job& job, Findings& findings);
  // Takes the snapshots, creates the buckets and uploads into them, each once for the run.
  void prepare(Findings& findings);

  std::string uri_of(const plan::Attachment& attachment) const;
  // A local path as it was when the run began; nothing if it is large and steps read it in place.
  std::optional<std::string> snapshot_of(const std::string& path) const;

 private:
  void inspect_bucket(const plan::Attachment& attachment, const plan::Job& job, Findings& findings);
  void inspect_named_buckets(const plan::Job& job, Findings& findings) const;
  bool has_bucket(const std::string& uri);
  void take_snapshot(const plan::Attachment& attachment);
  void fill_bucket(const plan::Attachment& attachment);
  void upload(const std::string& path, const std::string& uri);

  const store::Home& home_;
  const Settings& settings_;
  std::string snapshots_;
  LineHandler say_;
  std::map<std::string, bool> has_bucket_;
  std::set<std::string> promised_;
  std::map<const plan::Attachment*, std::string> wanted_;  // With the first step that needs each.
};

// Throws unless buckets can be mounted here.
void require_fuse(const std::string& uri);

// The Google buckets that these words expect under /gcs, as on Vertex AI, and that no folder stands for.
Strings buckets_under_gcs(const Strings& words, const Settings& settings);

}  // namespace cogway::targets::local
