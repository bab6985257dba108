#pragma once

#include <unordered_map>

#include "formats/kfp/graph.hpp"

namespace cogway::formats::kfp {

// Resolves names within one graph, whose tasks already have their names and components.
class Neighbours {
 public:
  explicit Neighbours(const plan::Component& owner);

  const plan::Component& owner() const { return owner_; }
  size_t task_named(const Node& name) const;
  // `gathers` is false where the value is only handed on, through a group or to a OneOf.
  plan::Source source(const Node& task, const Node& output, bool is_artifact, bool gathers) const;

 private:
  const plan::Component& owner_;
  std::unordered_map<std::string_view, size_t> indices_;
};

// Reads what decides whether and how often a task runs.
void read_control(const Node& node, plan::Task& task, Findings& findings);
bool is_group(const plan::Task& task);

// Reads a task's inputs and dependencies, and checks them against its definition.
void read_wiring(const Node& node, const Definition& definition, const Neighbours& neighbours,
                 plan::Task& task);

}  // namespace cogway::formats::kfp
