#pragma once

#include "base/node.hpp"
#include "plan/plan.hpp"

// Inputs, outputs and constants, in the forms of both schema versions.
namespace cogway::formats::kfp {

plan::Ports read_ports(const Node& definitions);

std::string read_artifact_type(const Node& schema);

// Schema 2.0.0's {intValue}, {doubleValue} or {stringValue}.
Json read_typed_value(const Node& value);

// A ValueOrRuntimeParameter.
plan::Shape read_runtime_value(const Node& value);

// Makes `value` the port's default.
void set_default(plan::Port& port, const Json& value, const Node& place);

// The port called `name`. `what` says what is being looked for, such as "output of task 'train'".
const plan::Port& port_named(const plan::Ports& ports, const std::string& name, bool is_artifact,
                             std::string_view what, const Node& place);

}  // namespace cogway::formats::kfp
