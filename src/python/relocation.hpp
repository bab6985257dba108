#pragma once

#include <string>

namespace cogway::python {

// Rewrites the scripts of the environments in `directory`, which were built in `previous_directory`. Their
// packages stay as they were resolved, so cache keys do too.
void relocate_environments(const std::string& directory, const std::string& previous_directory);

}  // namespace cogway::python
