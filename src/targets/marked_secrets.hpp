#pragma once

#include "targets/settings.hpp"

namespace cogway::targets {

// Replaces the secret markers in `text` by their values, for a tool that Cogway runs on a step's behalf.
std::string reveal_secrets(std::string text, const Settings& settings);

}  // namespace cogway::targets
