#pragma once

#include "formats/reader.hpp"

namespace cogway::formats::skypilot {

// Whether a document has a field that a task has.
bool is_task(const Json& root);

// A task, a pipeline of tasks or a job group.
plan::Plan read_pipeline(const Document& document, const Caller& caller, Findings& findings);

}  // namespace cogway::formats::skypilot
