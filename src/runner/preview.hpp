#pragma once

#include <string>
#include <vector>

#include "runner/context.hpp"

namespace cogway::runner {

struct PlannedStep {
  std::string path;  // "loop[*]" stands for iterations that are not known yet.
  std::string name;
  plan::State state = plan::State::Pending;
  bool is_certain = true;  // False if an earlier step decides whether, or how often, it runs.
  std::string where;
  std::string resources;
  bool is_cached = false;
  Json details = Json::object();  // How its file was read: candidates, variables, mounts.
};

enum class Depth {
  Faults,  // As much as it takes to find them.
  Plan,    // Also every iteration that is known, and what the cache would serve.
};

// Walks through the run without starting anything, with what only running would tell left unknown.
std::vector<PlannedStep> preview(Context& context, Depth depth, Findings& findings);

}  // namespace cogway::runner
