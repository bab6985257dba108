#include "storage/buckets.hpp"

#include <algorithm>
#include <cctype>

#include "base/files.hpp"
#include "plan/artifact.hpp"

namespace cogway::storage {

std::optional<std::string> local_path(const std::string& uri, const BucketFolders& buckets) {
  if (!plan::is_remote(uri)) return uri;
  // In reverse order, the longest prefix comes first.
  for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket) {
    if (!is_inside(uri, bucket->first)) continue;
    std::string path = absolute_path("." + uri.substr(bucket->first.size()), bucket->second);
    if (is_inside(path, bucket->second)) return path;
  }
  return std::nullopt;
}

void find_bucket_names(std::string_view text, std::string_view prefix, std::set<std::string>& names) {
  constexpr size_t kShortestName = 3;
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  for (size_t at = text.find(prefix); at != std::string_view::npos; at = text.find(prefix, at + 1)) {
    const std::string_view rest = text.substr(at + prefix.size());
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, is_in_name));
    if (name.size() >= kShortestName && name.front() != '.' && (at == 0 || !is_in_name(text[at - 1])))
      names.insert(name);
  }
}

bool is_mapped(const std::string& bucket, const BucketFolders& buckets) {
  return std::ranges::any_of(buckets, [&](const auto& entry) { return is_inside(entry.first, bucket); });
}

}  // namespace cogway::storage
