#pragma once

#include "runner/session.hpp"

namespace cogway::runner {

// If the state directory has been moved or copied, makes its records, symlinks and Python environments refer
// to its new path. Changes nothing in the original of a copy. Returns the previous paths.
Strings relocate_state(StateStore& state);

}  // namespace cogway::runner
