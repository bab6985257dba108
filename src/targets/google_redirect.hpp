#pragma once

#include "base/process.hpp"
#include "store/home.hpp"

namespace cogway::targets {

// Sets the variables that point Google's Python libraries at a Cogway server. Returns the folder of the
// shim that does it, which the program must be able to read.
std::string redirect_google(const store::Home& home, const std::string& address, const std::string& token,
                            Environment& variables);

}  // namespace cogway::targets
