#pragma once

#include <map>
#include <optional>

#include "python/component.hpp"
#include "python/uv.hpp"

namespace cogway::python {

// Asks the package index which versions a component's `pip install` in its container would get now.
class VersionResolver {
 public:
  VersionResolver(std::string tools_directory, LineHandler say)
      : tools_directory_(std::move(tools_directory)), say_(std::move(say)) {}

  // The versions of the requirements that neither `installs` nor `pins` fix, without their dependencies, for
  // Python 3.<minor>, or any if that is 0. Empty if there are none; std::nullopt if they cannot be resolved.
  std::optional<std::string> resolve_versions(const Installs& installs, const Pins& pins, int minor);

 private:
  std::string tools_directory_;
  LineHandler say_;
  std::optional<Uv> uv_;
  std::map<std::pair<std::string, int>, std::optional<std::string>> results_;
};

}  // namespace cogway::python
