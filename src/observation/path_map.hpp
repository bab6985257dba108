#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/json.hpp"
#include "base/text.hpp"

namespace cogway::observation {

// Which of a process's paths count, and where they are on the host.
struct Scope {
  std::map<std::string, std::string>
      mounts;             // Sources by target. An empty source cannot be seen from the host.
  Strings ignored_paths;  // On the host: scratch, declared outputs, environments.
  Strings input_paths;    // On the host: declared inputs, which the cache key covers.
  std::string working_directory;
  std::string state_directory;
  bool is_container = false;  // Paths outside `mounts` then belong to the image.
};

void to_json(Json& json, const Scope& scope);
void from_json(const Json& json, Scope& scope);

struct MappedPath {
  std::string stored;  // As an Access names it. Empty if the host cannot see it.
  std::string local;   // Where the observing process finds it.
  bool is_beside_input = false;
};

// Translates the absolute, normalized paths that a process uses.
class PathMap {
 public:
  // With `is_inside_container`, the observing process has the container's view of the file system.
  PathMap(const Scope& scope, bool is_inside_container);

  // std::nullopt if `path` does not count.
  std::optional<MappedPath> map_path(std::string path) const;
  // For a link that the process made in its scratch, where nothing else is recorded.
  void add_link(const std::string& link, const std::string& target);

 private:
  enum class Role { Ignored, InputDirectory };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <typename Value>
  using Table = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;

  Table<std::string> mounts_;
  Table<std::string> links_;
  Table<Role> roles_;
  bool is_container_;
  bool is_inside_container_;
};

// `path`, or the longest of its ancestors, that `table` has as a key; otherwise table.end().
template <typename Map>
auto find_innermost(Map& table, std::string_view path) {
  for (; !table.empty() && !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (const auto found = table.find(path); found != table.end()) return found;
    if (!path.contains('/')) break;
  }
  return table.end();
}

}  // namespace cogway::observation
