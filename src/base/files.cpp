#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"

namespace cogway {
namespace {

bool set_lock(const Fd& file, int command, short type) {
  struct flock whole_file{};
  whole_file.l_type = type;
  if (fcntl(file.get(), command, &whole_file) == 0) return true;
  if (errno != EAGAIN && errno != EACCES && errno != EINTR)
    system_failure("lock", "a file of the state folder");
  return false;
}

}  // namespace

void Fd::close() {
  if (fd_ < 0) return;
  const int cause = errno;
  ::close(std::exchange(fd_, -1));
  errno = cause;
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) system_failure("create", "a pipe");
  reader = Fd(ends[0]);
  writer = Fd(ends[1]);
}

Fd try_open(const std::string& path, int flags, mode_t mode) {
  return Fd(open(path.c_str(), flags | O_CLOEXEC, mode));
}

Fd open_file(const std::string& path, int flags, mode_t mode) {
  Fd file = try_open(path, flags, mode);
  if (!file) system_failure((flags & O_CREAT) != 0 ? "create" : "open", path);
  return file;
}

bool write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) data.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

std::string read_all(int fd, std::string_view name, size_t limit) {
  std::string content;
  std::array<char, 65536> buffer;
  for (;;) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) system_failure("read", name);
    if (count > 0) content.append(buffer.data(), static_cast<size_t>(count));
    if (content.size() > limit) bad_input("{}: larger than the limit of {} MiB", name, limit >> 20);
  }
}

std::string read_file(const std::string& path, size_t limit) {
  return read_all(open_file(path, O_RDONLY).get(), path, limit);
}

std::optional<std::string> read_file_if_present(const std::string& path, size_t limit) {
  const Fd file = try_open(path, O_RDONLY);
  if (file) return read_all(file.get(), path, limit);
  if (errno != ENOENT && errno != ENOTDIR && errno != ESRCH) system_failure("open", path);
  return std::nullopt;
}

Strings last_lines(const std::string& path, size_t count, size_t window) {
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK);
  if (!file) return {};
  const off_t start = std::max<off_t>(0, lseek(file.get(), 0, SEEK_END) - static_cast<off_t>(window));
  std::string tail(window, '\0');
  tail.resize(static_cast<size_t>(std::max<ssize_t>(0, pread(file.get(), tail.data(), window, start))));
  Strings lines;
  for (const auto& line : split(tail, '\n')) {
    // A progress bar redraws its line after each carriage return: only the last drawing counts.
    const Strings drawings = split(line, '\r');
    if (!drawings.empty()) lines.push_back(drawings.back());
  }
  if (lines.size() > count) lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(count));
  return lines;
}

void write_file(const std::string& path, std::string_view data, mode_t mode) {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  if (!write_all(file.get(), data)) system_failure("write", path);
}

void publish_file(const std::string& path, std::string_view data, mode_t mode) {
  const std::string draft = path + "." + random_hex(8);
  Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL, mode);
  const bool written = write_all(file.get(), data) && fsync(file.get()) == 0;
  file.close();  // A program cannot be started while it is open for writing.
  if (written && rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  system_failure("write", path);
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_inside(std::string_view path, std::string_view folder) {
  return consume(path, folder) && (path.empty() || path.front() == '/' || folder.ends_with('/'));
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string absolute_path(std::string_view path, const std::string& base) {
  const bool from_home = path == "~" || path.starts_with("~/");
  const fs::path whole =
      from_home ? fs::path(caller_variable("HOME") + std::string(path.substr(1))) : base / fs::path(path);
  std::string normal = whole.lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string current_folder() {
  return fs::current_path();
}

Strings list_folder(const std::string& path) {
  const std::unique_ptr<DIR, void (*)(DIR*)> folder(opendir(path.c_str()), [](DIR* open) { closedir(open); });
  Strings names;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void make_folders(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && parent_of(path) != path) {
    make_folders(parent_of(path));
    if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  }
  system_failure("create the folder", path);
}

bool remove_tree(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return true;
  if (errno != EISDIR) return false;
  if (rmdir(path.c_str()) == 0) return true;
  if (errno == EBUSY) return false;  // A mount point: what it shows is not ours to remove.
  chmod(path.c_str(), 0700);
  for (const auto& name : list_folder(path)) remove_tree(path + "/" + name);
  return rmdir(path.c_str()) == 0;
}

void copy_tree(const std::string& from, const std::string& to) {
  const Fd source = open_file(from, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  fstat(source.get(), &status);
  if (S_ISDIR(status.st_mode)) {
    make_folders(to);
    for (const auto& name : list_folder(from)) {
      if (exists(from + "/" + name)) copy_tree(from + "/" + name, to + "/" + name);
    }
  } else if (S_ISREG(status.st_mode)) {
    const Fd copy = open_file(to, O_WRONLY | O_CREAT | O_TRUNC, (status.st_mode & 0777) | 0644);
    if (ioctl(copy.get(), FICLONE, source.get()) == 0) return;
    ssize_t sent = 0;
    while ((sent = sendfile(copy.get(), source.get(), nullptr, size_t{1} << 30)) > 0) {
    }
    if (sent < 0) system_failure("copy " + from + " to", to);
  }
}

void clone_tree(const std::string& from, const std::string& to, bool may_share) {
  struct stat status{};
  if (lstat(from.c_str(), &status) != 0) system_failure("read", from);
  // What is in the way may be a link, which must not be written through.
  unlink(to.c_str());
  if (S_ISDIR(status.st_mode)) {
    make_folders(to);
    for (const auto& name : list_folder(from)) clone_tree(from + "/" + name, to + "/" + name, may_share);
  } else if (S_ISLNK(status.st_mode)) {
    fs::create_symlink(fs::read_symlink(from), to);
  } else if (S_ISREG(status.st_mode) && (!may_share || link(from.c_str(), to.c_str()) != 0)) {
    copy_tree(from, to);
    chmod(to.c_str(), status.st_mode & 0777);
    const std::array times{status.st_atim, status.st_mtim};
    utimensat(AT_FDCWD, to.c_str(), times.data(), 0);
  }
}

int64_t disk_usage(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return 0;
  int64_t bytes = status.st_blocks * 512;
  if (S_ISDIR(status.st_mode)) {
    for (const auto& name : list_folder(path)) bytes += disk_usage(path + "/" + name);
  }
  return bytes;
}

bool try_lock(const Fd& file) {
  return set_lock(file, F_OFD_SETLK, F_WRLCK);
}

void wait_for_lock(const Fd& file, bool shared) {
  while (!set_lock(file, F_OFD_SETLKW, shared ? F_RDLCK : F_WRLCK)) throw_if_interrupted();
}

bool is_locked(const std::string& path) {
  const Fd file = try_open(path, O_RDONLY);
  struct flock whole_file{};
  whole_file.l_type = F_WRLCK;
  return file && fcntl(file.get(), F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
}

}  // namespace cogway
