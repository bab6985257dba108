#pragma once

#include <set>
#include <string>

namespace cogway::launcher {

// The forms in which programs print secrets.
struct SecretEncodings {
  std::set<std::string> literal;  // As they are, escaped for JSON, Python or a shell, and URL-encoded.
  std::set<std::string> base64;   // Encoders may break these into lines.

  void add(const std::string& secret);
};

}  // namespace cogway::launcher
