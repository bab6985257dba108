#pragma once

#include "metrics/curves.hpp"
#include "runner/session.hpp"

// What steps have measured, from their Metrics artifacts and their metrics files.
namespace cogway::report {

struct Results {
  // `library` spares reading the same lines again.
  Results(runner::StateStore& state, const store::Run& run, const store::Step& step,
          metrics::Library& library);

  bool is_empty() const { return values.empty() && usage.empty() && classifications.empty() && note.empty(); }
  // `only` names one curve, unless it is empty.
  Json document(const metrics::Window& window, const std::string& only = "") const;

  Json values = Json::object();  // Those of the artifacts, and where each curve ends.
  metrics::Curves curves;
  metrics::Curves usage;
  Json classifications = Json::array();
  std::string note;  // About idle GPUs, or lines that were ignored.
};

// "loss=0.25 accuracy=0.9".
std::string describe(const Json& values);

// The "steps" that have results, each with its "id", "path" and "parameters", and how many were "left_out"
// for size.
Json results_of(runner::StateStore& state, const store::Run& run, metrics::Library& library,
                size_t most_points);

// The run's numeric outputs and its last steps' values, as a few pairs of name and value.
Json key_metrics(runner::StateStore& state, const store::Run& run);

}  // namespace cogway::report
