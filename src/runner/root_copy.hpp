#pragma once

#include "runner/context.hpp"

namespace cogway::runner {

// Makes the artifacts of `step`, a cache hit, lie under the directory `root`: they are copied there unless an
// intact copy exists. `source_run_id` is the run that made them. May commit.
void copy_outputs_to_root(store::Step& step, const std::string& source_run_id, const std::string& root,
                          Context& context);

}  // namespace cogway::runner
