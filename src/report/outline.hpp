#pragma once

#include "runner/session.hpp"

// The shape of a run, for drawing it. web/src/types.ts describes both documents.
namespace cogway::report {

// The pipeline's "graphs", the top one first, and its "parameters". There are none if it cannot be read.
Json outline_of(runner::StateStore& state, const store::Run& run);

// A step and its attempts' times, as a list because a run may have very many.
Json row_of(runner::StateStore& state, const store::Run& run, const store::Step& step);

// The run's summary with its title, and its times in milliseconds.
Json heading_of(runner::StateStore& state, const store::Run& run);

}  // namespace cogway::report
