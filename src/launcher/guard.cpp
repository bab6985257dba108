#include "launcher/guard.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"

namespace cogway::launcher {
namespace {

// Names an open folder without any character that mount options would misread.
std::string name_of(const Fd& folder) {
  return std::format("/proc/self/fd/{}", folder.get());
}

// Returns whether that took a user namespace too.
bool enter_mount_namespace() {
  const bool is_privileged = unshare(CLONE_NEWNS) == 0;
  if (!is_privileged) {
    const uid_t user = getuid();
    const gid_t group = getgid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) system_failure("create", "a mount namespace");
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", std::format("{0} {0} 1", user));
    write_file("/proc/self/gid_map", std::format("{0} {0} 1", group));
  }
  if (mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    system_failure("detach", "the mount namespace");
  return !is_privileged;
}

void bind_mount(const std::string& source, const std::string& target) {
  if (mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0)
    system_failure("mount", target);
}

void show_read_only(const std::string& source, const std::string& path) {
  bind_mount(source, path);
  struct statvfs status{};
  statvfs(path.c_str(), &status);
  // Without privileges, a remount must repeat the flags that the mount already has.
  const auto kept = status.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  if (mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) != 0) {
    system_failure("protect", path);
  }
}

// An overlay would hide them.
bool has_mounts_below(const std::string& folder, const std::string& mount_table) {
  return contains(mount_table, " " + replace_all(fs::canonical(folder).string(), " ", "\\040") + "/");
}

bool cover(const Guard& guard, size_t index, bool in_user_namespace) {
  const auto& [path, target, is_whole_folder] = guard.covers[index];
  // A lone file is taken from an overlay of its folder, so that its neighbours stay as they are.
  const bool is_file = !is_whole_folder;
  const fs::path real = is_file ? fs::canonical(path) : fs::path(path);
  const std::string view = is_file ? work_folder_of(guard, index) : target;
  const Fd lower = open_file(is_file ? real.parent_path() : real, O_PATH);
  const Fd upper = open_file(changes_of(guard, index), O_PATH);
  const Fd work = open_file(work_folder_of(guard, index), O_PATH);
  // "volatile" spares the flush of the whole disk that unmounting would otherwise do.
  const std::string options =
      std::format("lowerdir={},upperdir={},workdir={},volatile{}", name_of(lower), name_of(upper),
                  name_of(work), in_user_namespace ? ",userxattr" : "");
  if (mount("cogway", view.c_str(), "overlay", 0, options.c_str()) != 0) return false;
  const std::string covered = is_file ? (view / real.filename()).string() : view;
  if (!exists(covered)) {
    umount2(view.c_str(), MNT_DETACH);
    return false;
  }
  if (is_file) bind_mount(covered, target);
  return true;
}

}  // namespace

std::string changes_of(const Guard& guard, size_t index) {
  return std::format("{}/changes-{}", guard.changes_folder, index);
}

std::string work_folder_of(const Guard& guard, size_t index) {
  return std::format("{}/work-{}", guard.changes_folder, index);
}

void enter_guard(const Guard& guard) {
  const bool in_user_namespace = enter_mount_namespace();
  std::vector<std::pair<Fd, const std::string*>> writable;
  for (const auto& folder : guard.writable) {
    const auto holds_it = [&](const Cover& each) { return is_inside(folder, each.view); };
    if (std::ranges::any_of(guard.covers, holds_it))
      writable.emplace_back(open_file(folder, O_PATH), &folder);
  }
  const std::string mount_table = read_file("/proc/self/mounts");
  for (size_t i = 0; i < guard.covers.size(); ++i) {
    const auto& [path, view, is_whole_folder] = guard.covers[i];
    if (!exists(view)) is_whole_folder ? make_folders(view) : write_file(view, "");
    if (has_mounts_below(path, mount_table) || !cover(guard, i, in_user_namespace))
      show_read_only(path, view);
  }
  for (const auto& [original, path] : writable) bind_mount(name_of(original), *path);
}

std::vector<Fd> namespaces_of(const Guard& guard) {
  const pid_t maker = spawn({.before_exec = [&] {
    enter_guard(guard);
    closefrom(STDERR_FILENO + 1);  // Which tells the parent that all is well.
    for (;;) pause();
  }});
  std::vector<Fd> namespaces;
  const std::string folder = std::format("/proc/{}/ns/", maker);
  std::error_code failure;
  if (!fs::equivalent(folder + "user", "/proc/self/ns/user", failure))
    namespaces.push_back(try_open(folder + "user", O_RDONLY));
  namespaces.push_back(try_open(folder + "mnt", O_RDONLY));
  kill(maker, SIGKILL);
  wait_for_exit(maker);
  if (std::ranges::any_of(namespaces, std::logical_not()))
    bad_environment("cannot open the namespaces in {}. Set warm_start: false", folder);
  return namespaces;
}

bool can_guard(const std::string& scratch) {
  const Guard trial{.covers = {{scratch + "/trial", scratch + "/trial"}}, .changes_folder = scratch};
  for (const auto& folder : {trial.covers[0].source, changes_of(trial, 0), work_folder_of(trial, 0)})
    make_folders(folder);
  bool works = false;
  try {
    works = wait_for_exit(spawn(
                {.before_exec = [&] { _exit(cover(trial, 0, enter_mount_namespace()) ? 0 : 1); }})) == 0;
  } catch (const Error&) {
    works = false;
  }
  remove_tree(scratch);
  return works;
}

}  // namespace cogway::launcher
