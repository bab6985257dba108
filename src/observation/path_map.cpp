#include "observation/path_map.hpp"

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "observation/access_list.hpp"

namespace cogway::observation {
namespace {

// Such files change with a system update or another network, and no pipeline keeps data in them.
constexpr std::array<std::string_view, 31> kSystemPrefixes{"/proc/",
                                                           "/sys/",
                                                           "/lib/",
                                                           "/lib64/",
                                                           "/usr/lib64/lib",
                                                           "/usr/lib/x86_64-linux-gnu/",
                                                           "/usr/lib/locale/",
                                                           "/usr/lib/ssl/",
                                                           "/usr/lib/aarch64-linux-gnu/",
                                                           "/usr/share/locale/",
                                                           "/usr/share/zoneinfo/",
                                                           "/usr/share/ca-certificates/",
                                                           "/var/run/",
                                                           "/var/cache/",
                                                           "/var/lib/sss/",
                                                           "/etc/ld.so.",
                                                           "/etc/resolv.conf",
                                                           "/etc/host",
                                                           "/etc/gai.conf",
                                                           "/etc/nsswitch.conf",
                                                           "/etc/passwd",
                                                           "/etc/group",
                                                           "/etc/shadow",
                                                           "/etc/ssl/",
                                                           "/etc/pki/",
                                                           "/etc/localtime",
                                                           "/etc/mtab",
                                                           "/etc/machine-id",
                                                           "/etc/fonts/",
                                                           "/usr/share/fonts/",
                                                           "/usr/local/nvidia/"};
constexpr size_t kMaxLinkDepth = 8;

bool is_system_path(std::string_view path) {
  if (is_inside(path, "/dev")) return !path.starts_with("/dev/shm/") || path.starts_with("/dev/shm/sem.");
  if (is_inside(path, "/run")) return !path.starts_with("/run/media/") && !path.starts_with("/run/user/");
  // Python compares a module's source with its bytecode, so the source stands for both.
  return path.contains("/__pycache__") || std::ranges::any_of(kSystemPrefixes, [&](std::string_view prefix) {
           return path.starts_with(prefix);
         });
}

}  // namespace

void to_json(Json& json, const Scope& scope) {
  json = {scope.mounts,          scope.ignored_paths, scope.input_paths, scope.working_directory,
          scope.state_directory, scope.is_container};
}

void from_json(const Json& json, Scope& scope) {
  scope = {json[0], json[1], json[2], json[3], json[4], json[5]};
}

PathMap::PathMap(const Scope& scope, bool is_inside_container)
    : mounts_(scope.mounts.begin(), scope.mounts.end()),
      is_container_(scope.is_container),
      is_inside_container_(is_inside_container) {
  for (const auto& path : scope.input_paths) roles_[parent_of(path)] = Role::InputDirectory;
  for (const Strings* paths : {&scope.ignored_paths, &scope.input_paths}) {
    for (const auto& path : *paths) roles_[path] = Role::Ignored;
  }
}

std::optional<MappedPath> PathMap::map_path(std::string path) const {
  for (size_t depth = 0; depth < kMaxLinkDepth; ++depth) {
    const auto link = find_innermost(links_, path);
    if (link == links_.end()) break;
    path.replace(0, link->first.size(), link->second);
  }
  const bool is_in_bucket = is_bucket_path(path);
  const auto mount = find_innermost(mounts_, path);
  const bool is_mounted = mount != mounts_.end();
  if (!is_mounted && !is_in_bucket && (is_container_ || is_system_path(path))) return std::nullopt;
  if (is_mounted && path.contains("/__pycache__")) return std::nullopt;
  if (is_mounted && mount->second.empty()) return MappedPath{};

  std::string host_path = is_mounted ? mount->second + path.substr(mount->first.size()) : path;
  const auto role = find_innermost(roles_, host_path);
  if (role != roles_.end() && role->second == Role::Ignored) return std::nullopt;
  return MappedPath{.stored = is_in_bucket ? path : host_path,
                    .local = is_inside_container_ ? path : host_path,
                    .is_beside_input = role != roles_.end()};
}

void PathMap::add_link(const std::string& link, const std::string& target) {
  // Links among scratch files, of which a download may make thousands, lead to nothing that counts.
  if (map_path(target)) links_[link] = target;
}

}  // namespace cogway::observation
