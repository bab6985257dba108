#include "store/hosts.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "launcher/host_identity.hpp"

namespace cogway::store {
namespace {

// Long enough for a command such as `cogway runs` on the other host to end.
constexpr int kHostLockAttempts = 40;
constexpr uint64_t kMaxHostLockDelayMicros = 100'000;
// Older NFS servers have 31-bit lock offsets.
constexpr uint64_t kHostOffsetCount = uint64_t{1} << 30;

struct flock make_range(short type, off_t start, off_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

// A length of 0 extends to the end.
bool is_range_locked(const Fd& file, off_t start, off_t length) {
  struct flock range = make_range(F_WRLCK, start, length);
  return fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// Each host read-locks a byte of its own and then checks all others, so this needs no free disk space.
bool try_lock_for_host(const Fd& file, const std::string& path) {
  const auto offset = static_cast<off_t>(1 + short_hash_of(launcher::get_boot_id()) % kHostOffsetCount);
  struct flock own_byte = make_range(F_RDLCK, offset, 1);
  if (fcntl(file.get(), F_OFD_SETLK, &own_byte) != 0) {
    if (errno != EAGAIN && errno != EACCES) system_failure("lock", path);
    return false;
  }
  if (!is_range_locked(file, 0, offset) && !is_range_locked(file, offset + 1, 0)) return true;
  own_byte.l_type = F_UNLCK;
  fcntl(file.get(), F_OFD_SETLK, &own_byte);
  return false;
}

// Whether `directory` may be shared with other hosts that do not see this host's locks.
bool has_host_local_locks(const std::string& directory) {
  struct statfs status{};
  if (statfs(directory.c_str(), &status) != 0) return false;
  constexpr std::array<uint32_t, 3> kLocalTypes{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC};
  if (std::ranges::contains(kLocalTypes, static_cast<uint32_t>(status.f_type))) return false;
  Strings innermost{"", ""};
  for (const auto& line : split(read_file_if_present("/proc/self/mounts").value_or(""), '\n')) {
    Strings fields = split(line, ' ');  // Source, mount point, type, options.
    if (fields.size() < 4) continue;
    fields[1] = replace_all(fields[1], "\\040", " ");
    if (is_inside(directory, fields[1]) && fields[1].size() >= innermost[1].size())
      innermost = std::move(fields);
  }
  if (innermost.size() < 4) return false;
  const std::string& type = innermost[2];
  if (type == "9p" || type == "fuse" || (type.starts_with("fuse.") && type != "fuse.fuse-overlayfs"))
    return true;
  constexpr std::array kLocalLockOptions{"nolock", "local_lock=all", "local_lock=posix", "localflock",
                                         "nobrl"};
  return std::ranges::any_of(kLocalLockOptions, [&](const char* option) {
    return std::ranges::contains(split(innermost[3], ','), option);
  });
}

std::string get_driver_host_path(const Home& home, const std::string& run_id) {
  return home.run(run_id) + "/host";
}

std::string describe_pid_scope() {
  return std::format("{} {} ", launcher::get_boot_id(), launcher::get_pid_namespace());
}

}  // namespace

HostLock::HostLock(const Home& home)
    : lock_path_(home.root() + "/host.lock"), lock_(open_file(lock_path_, O_RDWR | O_CREAT)) {
  for (int attempt = 1; !try_lock_for_host(lock_, lock_path_); ++attempt) {
    if (attempt == kHostLockAttempts) {
      bad_environment(
          "the state directory {} is in use on the host '{}', and only one host can use it at a time. Run "
          "this "
          "command there, wait until its runs and its server have ended, or set COGWAY_HOME to another "
          "directory",
          home.root(), excerpt(trim(read_file(lock_path_))));
    }
    // Random, since two hosts that try at the same moment both back off.
    usleep(static_cast<useconds_t>(short_hash_of(random_hex(8)) % kMaxHostLockDelayMicros));
  }
  if (has_host_local_locks(home.root())) claim_owner_file(home.root());
  // The name is only for the message above, so a full disk may lose it.
  const std::string name = std::format("{:64}\n", launcher::get_host_name());
  if (read_all(lock_.get(), lock_path_) != name)
    std::ignore = pwrite(lock_.get(), name.data(), name.size(), 0);
}

void HostLock::claim_owner_file(const std::string& root) {
  const std::string path = root + "/host.owner";
  const std::string name = launcher::get_host_name();
  if (const Fd created = try_open(path, O_WRONLY | O_CREAT | O_EXCL)) {
    if (!write_all(created.get(), name)) {
      unlink(path.c_str());
      system_failure("write", path);
    }
  } else if (errno != EEXIST) {
    system_failure("create", path);
  }
  std::string owner = read_file(path);
  // It is empty between another process's create and write.
  for (int attempt = 0; owner.empty() && attempt < kHostLockAttempts; ++attempt) {
    usleep(kMaxHostLockDelayMicros / 2);
    owner = read_file(path);
  }
  if (owner != name) {
    bad_environment(
        "the state directory {0} is in use on the host '{1}', or was when Cogway was killed there: its file "
        "system does not share locks between hosts. Run this command on '{1}', or delete {2} if no Cogway "
        "process runs there",
        root, excerpt(owner), path);
  }
  owner_path_ = path;
}

HostLock::~HostLock() {
  if (owner_path_.empty()) return;
  // A new descriptor, since a detached child shares the old one's lock.
  lock_.close();
  const Fd file = try_open(lock_path_, O_RDWR);
  struct flock whole_file = make_range(F_WRLCK, 0, 0);
  if (file && fcntl(file.get(), F_OFD_SETLK, &whole_file) == 0) unlink(owner_path_.c_str());
}

void record_driver_host(const Home& home, const std::string& run_id) {
  const std::string path = get_driver_host_path(home, run_id);
  // Of fixed width, so that one write replaces it and needs no new space.
  const std::string text = std::format("{:160}\n", describe_pid_scope() + launcher::get_host_name());
  if (!write_all(open_file(path, O_WRONLY | O_CREAT).get(), text)) system_failure("write", path);
}

std::optional<std::string> find_remote_driver(const Home& home, const std::string& run_id) {
  const std::string text(trim(read_file_if_present(get_driver_host_path(home, run_id)).value_or("")));
  if (text.empty() || text.starts_with(describe_pid_scope())) return std::nullopt;
  return text.substr(text.rfind(' ') + 1);
}

}  // namespace cogway::store
