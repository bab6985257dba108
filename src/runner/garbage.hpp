#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/session.hpp"

namespace cogway::runner {

struct GarbageRules {
  std::optional<Millis> older_than;
  std::optional<int64_t> max_bytes;  // For all runs together; the oldest go first.
  Strings keep;                      // Runs, as the user names them.
  Strings roots;  // Directories besides its own in which gc may delete the outputs of runs.
  bool all_environments = false;
  bool is_dry_run = false;
};

struct Removal {
  std::string kind;  // "run", "environment" or "download".
  std::string id;
  std::string name;
  int64_t bytes = 0;
};

struct GarbageReport {
  std::vector<Removal> removals;
  int64_t kept_bytes = 0;
  Strings notes;
};

// Removes runs that have ended, but none of their data that a remaining run, output or model refers to.
GarbageReport collect_garbage(StateStore& state, const GarbageRules& rules);

}  // namespace cogway::runner
