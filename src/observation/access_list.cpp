#include "observation/access_list.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/files.hpp"
#include "storage/content.hpp"

namespace cogway::observation {

Json serialize_access_list(const AccessList& list) {
  Json json;
  Json& rows = json["accesses"] = Json::array();
  for (const auto& [kind, path, fingerprint, is_written] : list.accesses) {
    // JSON holds only UTF-8, so other names are stored as a list of bytes.
    Json stored_path = is_utf8(path) ? Json(path) : Json(std::vector<char>(path.begin(), path.end()));
    rows.push_back(
        Json::array({kind, std::move(stored_path), fingerprint.signature, fingerprint.digest, is_written}));
  }
  if (!list.uncacheable_reason.empty()) json["uncacheable_reason"] = list.uncacheable_reason;
  if (list.may_use_buckets) json["may_use_buckets"] = true;
  if (list.uses_input_paths) json["uses_input_paths"] = true;
  if (list.must_run_unobserved) json["must_run_unobserved"] = true;
  return json;
}

AccessList parse_access_list(const Json& json) {
  AccessList list{.uncacheable_reason = json.value("uncacheable_reason", ""),
                  .may_use_buckets = json.contains("may_use_buckets"),
                  .uses_input_paths = json.contains("uses_input_paths"),
                  .must_run_unobserved = json.contains("must_run_unobserved")};
  for (const Json& row : json.at("accesses")) {
    std::string path = row[1].is_string() ? row[1].get<std::string>()
                                          : std::string(std::from_range, row[1].get<std::vector<char>>());
    list.accesses.push_back({row[0].get<Access::Kind>(), std::move(path), {row[2], row[3]}, row[4]});
  }
  return list;
}

void merge_previous_accesses(AccessList& list, const AccessList& previous) {
  list.may_use_buckets = list.may_use_buckets || previous.may_use_buckets;
  list.uses_input_paths = list.uses_input_paths || previous.uses_input_paths;
  if (list.uncacheable_reason.empty()) list.uncacheable_reason = previous.uncacheable_reason;
  std::map<std::pair<std::string, Access::Kind>, size_t> indexes;
  for (size_t i = 0; i < list.accesses.size(); ++i)
    indexes[{list.accesses[i].path, list.accesses[i].kind}] = i;
  for (const Access& access : previous.accesses) {
    const auto found = indexes.find({access.path, access.kind});
    if (found == indexes.end()) {
      list.accesses.push_back(access);
      continue;
    }
    // The checkpoint holds the old content. With both states listed, no validation can succeed.
    const Access& latest = list.accesses[found->second];
    if (access.kind == Access::Kind::Path && !access.is_written && !latest.is_written &&
        access.fingerprint.signature != storage::kAbsent && !access.fingerprint.matches(latest.fingerprint))
      list.accesses.push_back(access);
  }
}

bool is_bucket_path(std::string_view path) {
  return is_inside(path, "/gcs") || is_inside(path, "/s3") || is_inside(path, "/minio");
}

bool is_installed_software(std::string_view path) {
  constexpr std::array kPrefixes{"/usr/bin/", "/usr/lib/",       "/usr/libexec/",   "/usr/sbin/",
                                 "/bin/",     "/usr/local/bin/", "/usr/local/lib/", "/sbin/"};
  return path.contains("/lib/python3") || path.contains("/bin/python") ||
         std::ranges::any_of(kPrefixes, [&](const char* prefix) { return path.starts_with(prefix); });
}

}  // namespace cogway::observation
