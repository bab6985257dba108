#pragma once

#include "targets/local/draft.hpp"

namespace cogway::targets::local {

// Whether the launcher records the file accesses of `job`, so that its key need not cover whole directories.
bool is_observed(const plan::Job& job, const Settings& settings);

// Tells the launcher which file accesses of `process`, whose mounts must be final, the result depends on.
void add_observation_scope(Draft& draft, const plan::Job& job, const Footing& footing,
                           const launcher::Process& process);

}  // namespace cogway::targets::local
