#include "plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.hpp"

namespace cogway::plan {

void Port::check_choice(const Value& value) const {
  if (choices.empty() || !value || is_unknown(value) || std::ranges::find(choices, *value) != choices.end())
    return;
  Strings names;
  for (const auto& choice : choices) names.push_back(text_of(choice));
  bad_input("cannot be '{}'. {}", excerpt(text_of(*value)), suggest(text_of(*value), names));
}

Millis RetryPolicy::wait_after(int failures) const {
  if (backoff == 0) return 0;
  const double wait = static_cast<double>(backoff) * std::pow(factor, failures - 1);
  return std::llround(std::min(wait, static_cast<double>(longest_backoff)));
}

namespace {

bool leads_to_step(const Component& component, std::span<const std::string> segments) {
  if (!component.is_graph()) return segments.empty();
  return std::ranges::any_of(component.graph.tasks, [&](const Task& task) {
    if (task.is_transparent) return leads_to_step(*task.component, segments);
    if (segments.empty()) return false;
    const bool is_repeated = segments.front().starts_with(task.name + "[");
    const bool matches = task.loop ? is_repeated : is_repeated || segments.front() == task.name;
    return matches && leads_to_step(*task.component, segments.subspan(1));
  });
}

}  // namespace

bool Plan::has_step(std::string_view path) const {
  return leads_to_step(*root, split(path, '/'));
}

}  // namespace cogway::plan
