#pragma once

#include "runner/context.hpp"

namespace cogway::runner {

constexpr const char* kDismissed = "stopped, since the primary tasks have ended";

// Takes a stored run from wherever it is to its end, and leaves the result in context.run.
//
// The engine always starts from the top; the store answers for the steps that have ended. An attempt is
// committed before its target hears of it, and its result before anything that needs it starts. So the
// process may die between any two instructions, and the next one loses and repeats nothing.
void drive(Context& context);

}  // namespace cogway::runner
