#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

namespace cogway::storage {

// Folders that stand for buckets, by the URI that each stands for.
using BucketFolders = std::map<std::string, std::string>;

// Where a URI's content is on this machine, if it is here.
std::optional<std::string> local_path(const std::string& uri, const BucketFolders& buckets);

// The buckets' names that follow `prefix`, such as "/gcs/" or "gs://", anywhere in `text`.
void find_bucket_names(std::string_view text, std::string_view prefix, std::set<std::string>& names);

// Whether a folder stands for the bucket, or for a part of it.
bool is_mapped(const std::string& bucket, const BucketFolders& buckets);

}  // namespace cogway::storage
