#pragma once

#include "launcher/request.hpp"

namespace cogway::launcher {

// The outputs of an attempt that exited with 0, by name, with its artifacts digested and safe on disk.
// Throws if one is missing, is of the wrong type or holds a secret.
Json collect_outputs(const Request& request);

}  // namespace cogway::launcher
