#include "formats/linking.hpp"

#include <algorithm>

namespace cogway::formats {
namespace {

constexpr size_t kMostNamedInCycle = 12;

// Each stuck task waits for another one, so following them must come round.
std::vector<size_t> find_cycle(const std::vector<plan::Task>& tasks, const std::vector<size_t>& waiting) {
  const auto is_stuck = [&](size_t task) { return waiting[task] > 0; };
  std::vector<size_t> trail;
  std::vector<bool> seen(tasks.size());
  size_t task = 0;
  while (!is_stuck(task)) ++task;
  for (; !seen[task]; task = *std::ranges::find_if(tasks[task].needs, is_stuck)) {
    seen[task] = true;
    trail.push_back(task);
  }
  return {std::ranges::find(trail, task), trail.end()};
}

}  // namespace

void check_task_name(const std::string& name, const Node& place) {
  if (name.empty() || name.find_first_of("/[") != std::string::npos || excerpt(name, 255) != name)
    place.fail("'{}' cannot name a task. Use up to 255 characters, without / and [", excerpt(name));
}

void link_tasks(std::vector<plan::Task>& tasks, const std::function<Node(size_t task)>& place_of) {
  std::vector<size_t> waiting(tasks.size());
  std::vector<size_t> ready;
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const size_t need : tasks[i].needs) tasks[need].dependents.push_back(i);
    waiting[i] = tasks[i].needs.size();
    if (waiting[i] == 0) ready.push_back(i);
  }
  for (size_t done = 0; done < ready.size(); ++done) {
    for (const size_t dependent : tasks[ready[done]].dependents) {
      if (--waiting[dependent] == 0) ready.push_back(dependent);
    }
  }
  if (ready.size() == tasks.size()) return;

  const std::vector<size_t> cycle = find_cycle(tasks, waiting);
  Strings names;
  for (size_t i = 0; i < std::min(cycle.size(), kMostNamedInCycle); ++i)
    names.push_back(tasks[cycle[i]].name);
  if (cycle.size() > names.size()) names.emplace_back("...");
  place_of(cycle.front())
      .fail("the tasks form a cycle: {} waits for {}. Remove one of these dependencies",
            join(names, " waits for "), names.front());
}

}  // namespace cogway::formats
