#pragma once

#include <string_view>

#include "plan/template.hpp"

// KFP's {{$...}} placeholders. Text that only looks like one is left alone: users' source code is text too.
namespace cogway::formats::kfp {

plan::Text parse_text(std::string_view text);

// An element of a command, which may be IfPresent or Concat.
plan::Argument parse_argument(std::string_view text);

plan::Shape parse_constant(const Json& constant);
// The same, but whole floats stay floats.
plan::Shape parse_exact_constant(Json constant);

}  // namespace cogway::formats::kfp
