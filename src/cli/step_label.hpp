#pragma once

#include "base/format.hpp"
#include "base/text.hpp"

namespace cogway::cli {

// A step's path, and its display name where that says more: "custom-training-job-2 (pretrain)".
inline std::string label_of(const std::string& path, const std::string& name) {
  const std::string_view last = std::string_view(path).substr(path.rfind('/') + 1);
  const std::string usual = replace_all(replace_all(lowercase(name), " ", "-"), "_", "-");
  return last.starts_with(name) || last.starts_with(usual) ? path
                                                           : std::format("{} ({})", path, excerpt(name));
}

}  // namespace cogway::cli
