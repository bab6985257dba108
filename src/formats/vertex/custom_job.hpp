#pragma once

#include "plan/plan.hpp"

namespace cogway::formats::vertex {

// If the component is CustomTrainingJobOp, whose container would only hand a job to Google and watch it,
// makes it run that job's workers.
void take_over_custom_job(plan::Component& component);

}  // namespace cogway::formats::vertex
