#pragma once

#include "runner/session.hpp"

namespace cogway::report {

// The step whose attempts made a step's result: itself, unless it came from the cache.
struct Maker {
  Maker(runner::StateStore& state, const store::Run& run, const store::Step& step);

  std::string run_id;
  store::Step step;
};

// Where an attempt ran and what it took, from its row and its ticket.
struct Bill {
  Bill(const store::Home& home, const std::string& run_id, const store::Attempt& attempt);

  std::string target = "local";
  Millis began = 0;  // When it left the target's queue; 0 if it has not.
  Millis duration = 0;
  double gpu_hours = 0;
  std::optional<double> cost;
};

// "gpu_hours", "step_seconds" and "cost" over all attempts. The cost is null if no target has prices, and
// "unpriced_attempts" counts those that it leaves out.
Json totals_of(runner::StateStore& state, const store::Run& run);

Json document_of(const store::Attempt& attempt, const Bill& bill);

}  // namespace cogway::report
