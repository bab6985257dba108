#pragma once

#include <functional>
#include <string_view>

#include "plan/expression.hpp"

namespace cogway::formats::argo {

// Makes an operand that holds variables an input of the task, by the given name.
using OperandBinder = std::function<void(const std::string& name, std::string_view operand)>;

// One comparison, as KFP's compiler writes it. It is parsed before its values are in, so a quote in
// a value stays text.
plan::Expression parse_condition(std::string_view when, const OperandBinder& bind);

}  // namespace cogway::formats::argo
