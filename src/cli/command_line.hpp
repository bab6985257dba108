#pragma once

#include "cli/commands.hpp"

namespace cogway::cli {

// Fills `arguments` and returns the command to run; null if it has printed the help or version instead.
Command parse_command_line(int argc, char** argv, Arguments& arguments);

}  // namespace cogway::cli
