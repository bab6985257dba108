#pragma once

#include <map>
#include <string>

#include "formats/source.hpp"

namespace cogway::formats {

// Reads NAME=VALUE lines as python-dotenv does. Its errors never quote a line, which may hold a secret.
std::map<std::string, std::string> parse_dotenv(const Source& source);

}  // namespace cogway::formats
