#pragma once

#include <functional>

#include "base/node.hpp"
#include "plan/plan.hpp"

// What every format's graphs must meet.
namespace cogway::formats {

constexpr size_t kDeepestGraph = 64;
constexpr size_t kMostSteps = 1'000'000;

void check_task_name(const std::string& name, const Node& place);

// Fills in each task's dependents from the others' needs, and refuses a cycle.
void link_tasks(std::vector<plan::Task>& tasks, const std::function<Node(size_t task)>& place_of);

}  // namespace cogway::formats
