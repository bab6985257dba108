#pragma once

#include <set>
#include <string>

#include "plan/job.hpp"
#include "targets/settings.hpp"

namespace cogway::targets {

// What a step's arguments, parameters and variables name. They stand in for accesses that cannot be observed.
struct NamedLocations {
  std::set<std::string> paths;      // Absolute. Neither the system's directories nor buckets.
  std::set<std::string> uris;       // Of buckets, also where a path such as /gcs/BUCKET names them.
  bool has_unknown_bucket = false;  // It builds a URI from a bucket name that is none of those.
};

NamedLocations find_named_locations(const plan::Job& job, const Settings& settings);

// Adds what `text` names.
void add_named_locations(std::string_view text, NamedLocations& locations);

}  // namespace cogway::targets
