#pragma once

#include <cstdint>
#include <string>

#include "base/text.hpp"

namespace cogway::storage {

struct UploadList {
  Strings folders;  // Each is "" or starts with "/", below the path that was listed. Parents come first.
  Strings files;    // Links too.
  int64_t bytes = 0;
};

// What SkyPilot would upload of a path: all but what .skyignore names or, without one, what git ignores.
// With `inherits_git_rules`, the rules of the enclosing repository and the user's global ones apply too.
UploadList list_for_upload(const std::string& path, const Strings& left_out, bool inherits_git_rules = false);

// Copies those into `to`. With `may_link`, files are hard links where the file system allows it.
void copy_listed(const UploadList& list, const std::string& from, const std::string& to,
                 bool may_link = false);

}  // namespace cogway::storage
