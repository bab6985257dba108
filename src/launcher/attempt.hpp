#pragma once

#include "launcher/supervisor.hpp"

namespace cogway::launcher {

// Stages in, runs the processes, and collects and publishes the outputs.
Exit run_attempt(const Request& request, Supervisor& supervisor, Log& log);

}  // namespace cogway::launcher
