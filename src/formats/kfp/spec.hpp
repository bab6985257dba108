#pragma once

#include "base/document.hpp"
#include "base/error.hpp"
#include "plan/plan.hpp"

namespace cogway::formats::kfp {

// Reads a KFP v2 pipeline in any of its wrappings. The plan is only whole if `findings` has no error.
plan::Plan read_spec(const Document& document, Findings& findings);

// Whether a document has a field that only these files have.
bool is_part_of_spec(const Json& root);

}  // namespace cogway::formats::kfp
