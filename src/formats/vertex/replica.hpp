#pragma once

#include "base/node.hpp"
#include "plan/plan.hpp"

namespace cogway::formats::vertex {

// The only key of a document that stands for one replica of a deployed model. Its value has Vertex's
// "containerSpec" and "machineSpec", and the "variables" that say which deployment it is.
constexpr const char* kReplicaKey = "servingReplica";

// A step that serves the input artifact "model" under Vertex's contract. No text in it is a placeholder.
plan::Plan read_replica(const Node& node);

}  // namespace cogway::formats::vertex
