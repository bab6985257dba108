#pragma once

#include <string_view>

#include "base/document.hpp"

namespace cogway {

// The value of a YAML scalar that has no quotes and no tag.
Json plain_scalar(std::string_view text, Scalars scalars);

// The same inside a parameter's list or map, where no declared type decides between the readings of JSON,
// YAML and Python. Throws Error if `text` is ambiguous.
Json parse_nested_scalar(std::string_view text, Scalars scalars, bool is_in_flow);

}  // namespace cogway
