#pragma once

#include <map>
#include <set>
#include <string>

#include "base/text.hpp"

namespace cogway::storage {

// The real paths of the symlinks that opening `path` goes through, and last that of the file itself.
Strings trace_path(const std::string& path);

// Which files are needed to read a path. Each directory is scanned once.
class LinkGraph {
 public:
  // Directories that contain `state_directory` are not scanned: a link to / does not need everything.
  explicit LinkGraph(std::string state_directory) : state_directory_(std::move(state_directory)) {}

  // Adds the real paths of `path`, of what the symlinks in it lead to, and so on.
  void add_reachable(const std::string& path, std::set<std::string>& reachable);

 private:
  const Strings& get_targets(const std::string& real_path);

  std::string state_directory_;
  std::map<std::string, Strings> traces_;
  std::map<std::string, Strings> targets_;
};

}  // namespace cogway::storage
