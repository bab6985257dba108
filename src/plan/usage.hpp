#pragma once

#include <map>
#include <set>
#include <string>

#include "plan/plan.hpp"

// What becomes of a pipeline's parameters as they are handed down.
namespace cogway::plan {

struct Usage {
  bool is_used = false;
  // By graph, the values for which one of its tasks has a condition "equals this".
  std::map<const Component*, std::map<Json, const Task*>> branches;
  // The graphs that also test it in another way, as an Else does.
  std::set<const Component*> open_ended;
};

// By parameter.
std::map<std::string, Usage> usage_of_parameters(const Component& root);

// KFP v1's compilers turn a bool into a string. This finds those by what they are compared with.
void mark_boolean_texts(Component& root);

}  // namespace cogway::plan
