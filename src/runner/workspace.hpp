#pragma once

#include "runner/session.hpp"

namespace cogway::runner {

// Whether an artifact of the run's, or a model, is in its workspace or links into it.
bool is_workspace_referenced(StateStore& state, const store::Run& run);

}  // namespace cogway::runner
