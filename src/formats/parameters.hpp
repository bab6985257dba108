#pragma once

#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "plan/plan.hpp"

namespace cogway::formats {

struct GivenParameters {
  std::string pipeline_file;  // For messages.
  plan::Values earlier;       // Those of the run that is being resumed.
  std::string file;           // --params, which beats the above.
  Strings assignments;        // -p NAME=VALUE, which beat all.
  Json values;                // From an API, in place of those two.
};

// The run's inputs, typed as the pipeline declares them. Defaults are left to the engine.
plan::Values read_parameters(const plan::Plan& plan, const GivenParameters& given, Findings& findings);

}  // namespace cogway::formats
