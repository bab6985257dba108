#include "targets/search_path.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"

namespace cogway::targets {

std::string make_search_path_entry(const std::string& directory) {
  const size_t colon = directory.rfind(':');
  if (colon == std::string::npos) return directory;
  const std::string links = std::format("/tmp/cogway-links-{}", getuid());
  make_folders(links, 0700);
  struct stat status{};
  if (lstat(links.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != getuid() ||
      (status.st_mode & 077) != 0) {
    bad_environment(
        "{} has a ':', so it can only be on PATH through a symlink in {}, which is not a private directory "
        "of "
        "yours. Remove that, or use a path without a ':'",
        directory, links);
  }
  const std::string target = directory.substr(0, directory.find('/', colon));
  const std::string link = links + "/" + hash_of(target).substr(0, 16);
  if (symlink(target.c_str(), link.c_str()) != 0 && errno != EEXIST) system_failure("create", link);
  return link + directory.substr(target.size());
}

}  // namespace cogway::targets
