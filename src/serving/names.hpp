#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway::serving {

// Whether it can be typed and shown.
inline bool is_name(const std::string& text) {
  return !trim(text).empty() && is_utf8(text) &&
         std::ranges::none_of(text, [](unsigned char c) { return c < ' '; });
}

inline void check_route(const std::string& path) {
  if (!path.starts_with('/') || std::ranges::any_of(path, [](unsigned char c) { return c <= ' '; }))
    bad_input("'{}' is not a route. Give one such as /predict", excerpt(path));
}

}  // namespace cogway::serving
