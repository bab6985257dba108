#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace cogway {

namespace fs = std::filesystem;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

struct Pipe {
  Pipe();
  Fd reader;
  Fd writer;
};

// Both open with O_CLOEXEC. `try_open` leaves the cause of a failure in errno.
Fd try_open(const std::string& path, int flags, mode_t mode = 0600);
Fd open_file(const std::string& path, int flags, mode_t mode = 0600);

[[nodiscard]] bool write_all(int fd, std::string_view data);

constexpr size_t kMaxFileBytes = size_t{32} << 20;

// Reads to the end, refusing more than `limit` bytes. `name` is for messages.
std::string read_all(int fd, std::string_view name, size_t limit = kMaxFileBytes);
std::string read_file(const std::string& path, size_t limit = kMaxFileBytes);
std::optional<std::string> read_file_if_present(const std::string& path, size_t limit = kMaxFileBytes);

// The last `count` lines of a file, read from its last `window` bytes.
Strings last_lines(const std::string& path, size_t count, size_t window = 16384);

void write_file(const std::string& path, std::string_view data, mode_t mode = 0644);
// Readers, and the disk after a power cut, see all of the new content or none of it.
void publish_file(const std::string& path, std::string_view data, mode_t mode = 0644);

bool exists(const std::string& path);
bool is_folder(const std::string& path);
bool is_inside(std::string_view path, std::string_view folder);
std::string parent_of(std::string_view path);
// Expands a leading ~ and makes the path absolute, starting from `base`.
std::string absolute_path(std::string_view path, const std::string& base);
std::string current_folder();

// The sorted names in a folder; none if there is no such folder.
Strings list_folder(const std::string& path);
void make_folders(const std::string& path, mode_t mode = 0755);
// Removes what it can, write-protected folders included. Returns whether nothing is left.
bool remove_tree(const std::string& path);
// Follows links, and shares blocks where the file system can.
void copy_tree(const std::string& from, const std::string& to);
// Keeps links and times, and adds to a folder that is there. With `may_share`, files are hard links.
void clone_tree(const std::string& from, const std::string& to, bool may_share = false);
int64_t disk_usage(const std::string& path);

// Locks belong to the open file, so the kernel drops them when their holder dies, however it dies.
bool try_lock(const Fd& file);
void wait_for_lock(const Fd& file, bool shared = false);
bool is_locked(const std::string& path);

}  // namespace cogway
