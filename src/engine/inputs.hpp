#pragma once

#include <functional>

#include "plan/call.hpp"

namespace cogway::engine {

// Gives the value of a binding that is not a constant.
using BindingLookup = std::function<plan::Value(const plan::Binding&)>;

// Sets the call's inputs from its task's bindings and its component's defaults.
void bind_inputs(plan::Call& call, const BindingLookup& lookup);

// Checks the inputs against what the component declares, converting those of a step.
void check_inputs(plan::Call& call);

// A loop's items: a list, or unknown.
plan::Value loop_items(const plan::Call& call);

}  // namespace cogway::engine
