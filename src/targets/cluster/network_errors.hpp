#pragma once

#include <string_view>

namespace cogway::targets {

// Whether the error output of rclone or of a Slurm command reports a network or server failure, which a retry
// can fix. Their exit statuses do not distinguish that from a rejected request.
bool is_transient_failure(std::string_view errors);

}  // namespace cogway::targets
