#pragma once

#include <optional>
#include <string_view>

#include "base/node.hpp"
#include "plan/resources.hpp"

namespace cogway::formats::vertex {

// What one of Google's machine types has, built-in GPUs included. Nothing for an unknown one.
std::optional<plan::Resources> machine_named(std::string_view type);

// An acceleratorType, which may be given by its number.
std::string accelerator_named(const Node& type);

}  // namespace cogway::formats::vertex
