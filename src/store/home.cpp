#include "store/home.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "store/hosts.hpp"

namespace cogway::store {
namespace {

constexpr int64_t kLeastBallast = int64_t{1} << 20;
constexpr int64_t kMostBallast = int64_t{64} << 20;

}  // namespace

Home Home::from_environment() {
  std::string root = caller_variable("COGWAY_HOME");
  if (root.empty()) {
    const std::string data = caller_variable("XDG_DATA_HOME");
    if (data.empty() && caller_variable("HOME").empty())
      bad_environment("there is no folder for the state. Set COGWAY_HOME");
    root = (data.empty() ? "~/.local/share" : data) + "/cogway";
  }
  try {
    return Home(absolute_path(root, current_folder()));
  } catch (const Error& error) {
    bad_environment("{}. Cogway keeps its state there: mend that, or set COGWAY_HOME to another folder",
                    error.what());
  }
}

Home::Home(std::string root) : root_(std::move(root)) {
  const bool is_new = !exists(database());
  if (is_new) {
    make_folders(root_, 0700);
    // A folder that holds other things is not ours to close, so each part is closed too.
    if (list_folder(root_).empty()) chmod(root_.c_str(), 0700);
  }
  // Mounts and links are compared by their real paths.
  root_ = fs::canonical(root_);
  for (const auto& part : {artifacts(), shared_root(), environments(), tools(), claims(), step_cache(),
                           downloads(), buckets(), mount_points(), runs()}) {
    make_folders(part, 0700);
  }
  if (is_new) open_file(database(), O_WRONLY | O_CREAT, 0600);
}

void Home::keep_ballast() const {
  // At worst, gc rewrites every page of the store.
  const int64_t size = std::clamp(disk_usage(database()), kLeastBallast, kMostBallast);
  const Fd file = try_open(ballast(), O_WRONLY | O_CREAT);
  const off_t before = file ? lseek(file.get(), 0, SEEK_END) : size;
  if (before < size && posix_fallocate(file.get(), 0, size) != 0 && ftruncate(file.get(), before) != 0)
    drop_ballast();
}

void Home::drop_ballast() const {
  unlink(ballast().c_str());
}

std::optional<Fd> Home::take_run(const std::string& id) const {
  make_folders(attempts(id));
  Fd lock = open_file(lock_of(id), O_RDWR | O_CREAT);
  if (!try_lock(lock)) return std::nullopt;
  // The previous pid must never be read together with this host.
  name_driver(lock, 0);
  record_driver_host(*this, id);
  name_driver(lock, getpid());
  return lock;
}

void Home::name_driver(const Fd& lock, pid_t driver) {
  // Of fixed width, so that one write replaces it and needs no new space.
  const std::string name = std::format("{:10}\n", driver);
  if (pwrite(lock.get(), name.data(), name.size(), 0) < 0) system_failure("write", "the run's lock");
}

pid_t Home::driver_of(const std::string& id) const {
  const std::string name = read_file_if_present(lock_of(id)).value_or("");
  return is_driven(id) && !find_remote_driver(*this, id)
             ? static_cast<pid_t>(parse_integer(trim(name)).value_or(0))
             : 0;
}

}  // namespace cogway::store
