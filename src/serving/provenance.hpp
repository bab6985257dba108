#pragma once

#include "store/steps.hpp"

namespace cogway::serving {

struct Provenance {
  // Null, or the "run", "step" and "parameters" that made it, and as "data" the artifacts upstream of that.
  // It is a copy, since gc may remove the run.
  Json lineage;
  Json metrics = Json::object();
};

// What can be told of the artifact at this path: by its step's records, and by a metrics.json within it.
Provenance trace(store::Database& database, const std::string& path);

}  // namespace cogway::serving
