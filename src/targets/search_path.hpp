#pragma once

#include <string>

namespace cogway::targets {

// `directory` as an entry of PATH or PYTHONPATH. Those have no quoting, so for a path with a ':' this creates
// a symlink under /tmp and returns that.
std::string make_search_path_entry(const std::string& directory);

}  // namespace cogway::targets
