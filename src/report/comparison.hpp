#pragma once

#include "metrics/series.hpp"
#include "runner/session.hpp"

namespace cogway::report {

// The "runs", and the rows in which they differ: "parameters", "steps" and "results". A row has a "name" and
// "values", one for each run; a step's also has "changes", which say how its work differs from the first's.
Json compare(runner::StateStore& state, const Strings& references, metrics::Library& library);

}  // namespace cogway::report
