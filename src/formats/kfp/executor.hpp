#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/node.hpp"
#include "plan/plan.hpp"

namespace cogway::formats::kfp {

// Inputs by name, each with the place in the file that speaks of it.
using NamedNodes = std::vector<std::pair<std::string, Node>>;

// Makes a component whose ports are read into a program, an importer or a volume operation.
// Returns the inputs that it uses without declaring them, which each of its tasks must supply.
NamedNodes read_executor(const Node& executor, plan::Component& component, Findings& findings);

// Checks a placeholder against the component's ports. False for a parameter that it does not declare.
bool check_reference(const plan::Reference& reference, const plan::Component& component, const Node& place);

plan::Passthroughs read_passthroughs(const Node& list);

}  // namespace cogway::formats::kfp
