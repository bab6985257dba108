#pragma once

#include <functional>

#include "formats/kfp/executor.hpp"

namespace cogway::formats::kfp {

// A component, and what reading its tasks needs to know besides.
struct Definition {
  plan::Component* component = nullptr;
  NamedNodes undeclared_inputs;
  NamedNodes setting_inputs;
  size_t steps = 1;  // With loops counted once.
  size_t height = 1;
  bool has_ports = false;
  bool is_sound = false;
};

// Reads the component that a task names, if that has not happened yet. `is_group` says that the task
// is a condition, loop or the like, rather than a pipeline of its own.
using DefinitionLookup = std::function<const Definition&(const Node& name, bool is_group)>;

// Reads a dag into a definition whose ports are read. Its errors go to `findings`.
void read_graph(const Node& dag, Definition& definition, bool is_group, const DefinitionLookup& lookup,
                Findings& findings);

}  // namespace cogway::formats::kfp
