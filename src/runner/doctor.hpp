#pragma once

#include "runner/equipment.hpp"
#include "runner/session.hpp"

namespace cogway::runner {

struct TargetReport {
  std::string name;
  std::string offer;  // What it has, in words; empty if it could not be asked.
  std::string root;
  bool is_well = true;
};

struct Examination {
  std::vector<Equipment> machine;
  std::vector<TargetReport> targets;
};

// Tests this machine, and the access, permissions, root and capacity of the targets that a run with these
// settings could use.
Examination examine(StateStore& state, const Json& settings, const LineHandler& say, Findings& findings);

}  // namespace cogway::runner
