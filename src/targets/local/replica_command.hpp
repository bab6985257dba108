#pragma once

#include "launcher/request.hpp"
#include "plan/job.hpp"
#include "store/home.hpp"

namespace cogway::targets::local {

// If `job` is the process that serves an endpoint, puts the replica guard in front of `command` and returns
// the mounts that a container needs for it.
// With `has_peers`, other nodes connect to its ports and have no key, so only the service port is guarded.
// See launcher/replica_guard.hpp.
std::vector<launcher::Mount> add_replica_guard(const store::Home& home, const plan::Job& job, bool has_peers,
                                               Strings& command);

}  // namespace cogway::targets::local
