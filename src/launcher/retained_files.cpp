#include "launcher/retained_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"

namespace cogway::launcher {
namespace {

// Credentials end up in configuration files and logs, not in weights.
constexpr off_t kMaxMaskedFileBytes = off_t{1} << 20;
// Shorter secrets, such as a user name or a port, turn up in results by chance.
constexpr size_t kMinMaskedSecretLength = 8;

// A step may have replaced a parent of `path` by a symlink to the user's own files.
bool is_physically_inside(const std::string& path, const std::string& directory) {
  if (!is_inside(path, directory)) return false;
  std::error_code missing;
  for (std::string parent = parent_of(path); parent.size() > directory.size(); parent = parent_of(parent)) {
    if (!fs::is_directory(fs::symlink_status(parent, missing))) return false;
  }
  return true;
}

// clone_tree() gives a copy its source's modification time, which any write replaces.
void remove_unmodified(const std::string& source, const std::string& copy) {
  std::error_code failure;
  const fs::file_status status = fs::symlink_status(copy, failure);
  if (status.type() != fs::symlink_status(source, failure).type()) return;
  if (fs::is_directory(status)) {
    for (const auto& name : list_folder(source)) remove_unmodified(source + "/" + name, copy + "/" + name);
  } else if (fs::is_symlink(status)) {
    if (fs::read_symlink(source, failure) == fs::read_symlink(copy, failure)) unlink(copy.c_str());
  } else if (fs::is_regular_file(status) && fs::file_size(source, failure) == fs::file_size(copy, failure) &&
             fs::last_write_time(source, failure) == fs::last_write_time(copy, failure)) {
    unlink(copy.c_str());
  }
}

void mask_file(const std::string& path, mode_t mode, const Strings& secrets, Log& log) {
  const std::string text = read_file(path);
  if (text.contains('\0')) return;
  if (const std::string masked = Mask(secrets).pass(text, true); masked != text) {
    publish_file(path, masked, mode & 0777);
    log.say(std::format("a secret is masked in {}", path));
  }
}

// Removes empty directories and an overlay's whiteouts too.
void clean_tree(const std::string& path, const Strings& secrets, Log& log) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    for (const auto& name : list_folder(path)) clean_tree(path + "/" + name, secrets, log);
    rmdir(path.c_str());
  } else if (!S_ISREG(status.st_mode)) {
    if (!S_ISLNK(status.st_mode)) unlink(path.c_str());
  } else if (!secrets.empty() && status.st_size <= kMaxMaskedFileBytes) {
    try {
      mask_file(path, status.st_mode, secrets, log);
    } catch (const Error& error) {
      log.say(std::format("a retained file may hold a secret: {}", error.what()));
    }
  }
}

// An empty file that stands where something was mounted, or the ~/.bashrc that every task gets.
void remove_placeholders(const Request& request, const std::string& directory) {
  Strings paths{directory + "/home/.bashrc"};
  for (const auto& process : request.processes) {
    for (const auto& mount : process.mounts) {
      if (is_physically_inside(mount.target, directory)) paths.push_back(mount.target);
    }
  }
  std::error_code is_no_file;
  for (const auto& path : paths) {
    if (fs::file_size(path, is_no_file) == 0) unlink(path.c_str());
  }
}

}  // namespace

void prune_retained_files(const Request& request, Log& log) {
  for (const auto& directory : request.staging.private_folders) {
    if (std::ranges::contains(request.traces.folders, directory)) continue;
    for (const char* name : kDiscardedHomePaths) {
      if (const std::string path = directory + "/home/" + name; is_physically_inside(path, directory))
        remove_tree(path);
    }
    for (const auto& copy : request.staging.copies) {
      std::error_code missing;
      if (is_physically_inside(copy.to, directory))
        remove_unmodified(fs::canonical(copy.from, missing), copy.to);
    }
    remove_placeholders(request, directory);
    Strings secrets = request.secrets;
    std::erase_if(secrets, [](const auto& secret) { return trim(secret).size() < kMinMaskedSecretLength; });
    clean_tree(directory, secrets, log);
  }
}

}  // namespace cogway::launcher
