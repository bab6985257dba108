#pragma once

#include "launcher/exit.hpp"
#include "plan/plan.hpp"
#include "store/steps.hpp"

namespace cogway::runner {

// Moves a running step to what an attempt's end makes of it: a final state, or PENDING with the time
// before which it must not start again. Only the program's own failures use up retries.
void apply_exit(store::Step& step, const launcher::Exit& exit, const plan::RetryPolicy& retry,
                Millis attempt_started, bool may_restart);

}  // namespace cogway::runner
