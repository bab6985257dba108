#pragma once

#include <string_view>

#include "plan/expression.hpp"

// The part of CEL that KFP's conditions and selectors use.
namespace cogway::formats::kfp {

plan::Expression parse_condition(std::string_view text);

// A selector sees the value that it selects from as the input "".
plan::Expression parse_selector(std::string_view text);

}  // namespace cogway::formats::kfp
