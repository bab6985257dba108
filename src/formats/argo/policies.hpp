#pragma once

#include "formats/argo/variables.hpp"

namespace cogway::formats::argo {

// Gives a task the name, retries and caching that its template asks for.
void read_policies(const Node& node, const Workflow& workflow, plan::Task& task);

}  // namespace cogway::formats::argo
