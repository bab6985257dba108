#pragma once

#include <map>
#include <string>

#include "base/document.hpp"

namespace cogway::formats {

// Values by label; see base/secrets.hpp.
using BakedSecrets = std::map<std::string, std::string>;

// Replaces the credentials that a file of any format holds by markers, wherever they occur in it.
BakedSecrets take_baked_secrets(Document& document);

}  // namespace cogway::formats
