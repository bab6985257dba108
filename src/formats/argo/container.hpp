#pragma once

#include "formats/argo/variables.hpp"

namespace cogway::formats::argo {

// Makes a component whose ports are read into a program, with its init containers and sidecars.
void read_container_template(const Node& node, const Workflow& workflow, const Variables& variables,
                             plan::Component& component);

// ResourceOp.delete() compiles to a call of kubectl. Returns whether the template is one, and has been read.
bool read_deletion(const Node& node, const Variables& variables, plan::Component& component);

// Makes it into a volume operation, or a change to some other object of a cluster.
void read_resource_template(const Node& node, const Variables& variables, plan::Component& component);

}  // namespace cogway::formats::argo
