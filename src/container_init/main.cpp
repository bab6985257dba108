// The first process of a step's container. A shell in that place would pass no signal on, and its exit
// would kill a trainer in the middle of its checkpoint. It also keeps secrets out of the container's
// stored configuration, and leaves the outputs owned by the user.
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "container_init/protocol.hpp"
#include "observation/monitor.hpp"

namespace {

using namespace cogway::container_init;
namespace fs = std::filesystem;
using cogway::observation::Monitor;

constexpr int kCannotStart = 127;

uid_t owner_user = 0;
gid_t owner_group = 0;

[[noreturn]] void fail(const char* action, const char* subject) {
  dprintf(STDERR_FILENO, "cogway: cannot %s %s: %s\n", action, subject, strerror(errno));
  _exit(kCannotStart);
}

// By tag.
std::map<char, std::vector<std::string>> fields;

void read_fields() {
  std::string field;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\0') {
      field += c;
    } else if (field.empty()) {
      return;
    } else {
      fields[field.front()].push_back(field.substr(1));
      field.clear();
    }
  }
  _exit(kCannotStart);
}

// Finds a user or group in the image's own files; a static program cannot use its name services.
template <typename Entry, typename Id>
const Entry* find_entry(const char* path, Entry* (*next)(FILE*), const std::string& wanted,
                        char* Entry::* name, Id Entry::* id) {
  FILE* file = fopen(path, "re");
  if (file == nullptr) return nullptr;
  const Entry* entry = next(file);
  while (entry != nullptr && wanted != entry->*name && wanted != std::to_string(entry->*id))
    entry = next(file);
  fclose(file);
  return entry;
}

unsigned numeric_id(const std::string& name) {
  errno = ENOENT;
  if (name.find_first_not_of("0123456789") != std::string::npos) fail("find the user or group", name.c_str());
  return static_cast<unsigned>(strtoul(name.c_str(), nullptr, 10));
}

void become(const std::string& who) {
  const size_t colon = who.find(':');
  const std::string name = who.substr(0, colon);
  const passwd* account = find_entry("/etc/passwd", fgetpwent, name, &passwd::pw_name, &passwd::pw_uid);
  const uid_t user = account != nullptr ? account->pw_uid : numeric_id(name);
  gid_t group_id = account != nullptr ? account->pw_gid : 0;
  const char* home = getenv("HOME");
  if (home == nullptr || strcmp(home, "/root") == 0)
    setenv("HOME", account != nullptr ? account->pw_dir : "/tmp", 1);
  if (colon != std::string::npos) {
    const group* found =
        find_entry("/etc/group", fgetgrent, who.substr(colon + 1), &group::gr_name, &group::gr_gid);
    group_id = found != nullptr ? found->gr_gid : numeric_id(who.substr(colon + 1));
  }
  if (setgroups(0, nullptr) != 0 || setgid(group_id) != 0 || setuid(user) != 0) fail("become", who.c_str());
}

[[noreturn]] void start(const sigset_t& signals) {
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  if (freopen("/dev/null", "r", stdin) == nullptr) fail("open", "/dev/null");
  dup2(STDOUT_FILENO, STDERR_FILENO);  // One stream keeps the lines in order.
  for (auto& variable : fields[kVariable]) putenv(variable.data());
  std::error_code ignored;
  for (auto& variable : fields[kHostVariable]) {
    if (fs::read_symlink("/proc/self/ns/net", ignored) == fields[kHostNetwork].front())
      putenv(variable.data());
  }
  for (const auto& user : fields[kUser]) {
    // What this user writes must stay open to it after it has been given to the owner.
    for (const auto& folder : fields[kOwnedFolder]) chmod(folder.c_str(), 0777);
    umask(0);
    become(user);
    prctl(PR_SET_DUMPABLE, 1);  // Or the monitor could not read which program this executes.
  }
  std::vector<char*> command;
  for (auto& argument : fields[kArgument]) command.push_back(argument.data());
  command.push_back(nullptr);
  execvp(command[0], command.data());
  fail("start", command[0]);
}

// Returns the command's status. After an order to terminate, every process gets its time to finish.
int supervise(pid_t command, int signal_fd) {
  int status = -1;
  bool is_terminating = false;
  // Pyxis gives a container no processes of its own, so there only the command's group is the step's.
  const pid_t all = getpid() == 1 ? -1 : -command;
  std::array<pollfd, 2> sources{{{STDIN_FILENO, POLLIN, 0}, {signal_fd, POLLIN, 0}}};
  for (;;) {
    int raw = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &raw, WNOHANG)) > 0) {
      if (ended == command) status = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    }
    if (ended < 0 || (status >= 0 && all != -1 && kill(all, 0) != 0)) return status;
    if (status >= 0 && !is_terminating) kill(all, SIGKILL);

    poll(sources.data(), sources.size(), -1);
    char order = 0;
    if (sources[0].revents != 0 && read(STDIN_FILENO, &order, 1) != 1) {
      order = kKill;
      sources[0].fd = -1;
    }
    signalfd_siginfo received{};
    const bool is_stopped = read(signal_fd, &received, sizeof received) > 0 && received.ssi_signo == SIGTERM;
    if (order == kKill) kill(all, SIGKILL);
    if ((order == kTerminate || is_stopped) && !is_terminating) {
      is_terminating = true;
      kill(all, SIGTERM);
      // A step that was stopped from outside has not succeeded, even if it leaves with 0.
      if (is_stopped) close(creat(fields[kStopMarker].front().c_str(), 0644));
    }
  }
}

int give_to_owner(const char* path, const struct stat* status, int /*kind*/, FTW* /*place*/) {
  const bool is_owned = status->st_uid == owner_user && status->st_gid == owner_group;
  if (!is_owned && lchown(path, owner_user, owner_group) != 0)
    dprintf(STDERR_FILENO, "cogway: cannot chown %s\n", path);
  return 0;
}

bool copy_outputs() {
  for (size_t i = 0; i < fields[kOutput].size(); ++i) {
    std::error_code failure;
    const fs::path output = fs::canonical(fields[kOutput][i], failure);
    if (failure) continue;  // The launcher knows whether it is optional.
    fs::copy(output, fields[kDestination][i], fs::copy_options::recursive | fs::copy_options::copy_symlinks,
             failure);
    if (!failure) continue;
    dprintf(STDERR_FILENO, "cogway: cannot keep %s: %s\n", output.c_str(), failure.message().c_str());
    return false;
  }
  return true;
}

// Null if file accesses are not to be recorded, or cannot be.
Monitor* begin_observation() {
  // Only as the first process of a PID namespace may this kill all others.
  Monitor* monitor = fields[kObservedScope].empty() || getpid() != 1 ? nullptr : Monitor::get_instance();
  if (monitor == nullptr) return nullptr;
  monitor->begin(cogway::Json::parse(fields[kObservedScope].front()),
                 {.is_inside_container = true, .kill_step = [] { kill(-1, SIGKILL); }});
  return monitor;
}

// Without a report, the launcher falls back on the paths that the step names.
void write_access_report(Monitor& monitor) {
  try {
    const auto [list, is_complete] = monitor.finish();
    cogway::Json report = serialize_access_list(list);
    report["is_complete"] = is_complete;
    cogway::write_file(fields[kAccessReport].front(), cogway::dump(report));
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "cogway: cannot report the step's file accesses: %s\n", error.what());
  }
}

}  // namespace

int main() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  read_fields();
  for (const auto& folder : fields[kWorkingFolder]) {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    if (chdir(folder.c_str()) != 0) fail("enter", folder.c_str());
  }

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const auto start_command = [&] {
    const pid_t child = fork();
    if (child < 0) fail("start", "the step");
    if (getpid() != 1) setpgid(child, child);
    if (child == 0) start(signals);
    return child;
  };
  Monitor* monitor = begin_observation();
  const pid_t child = monitor == nullptr ? start_command() : monitor->start_process(start_command);
  int status = supervise(child, signalfd(-1, &signals, SFD_NONBLOCK));
  if (status == 0 && !copy_outputs()) status = 1;

  char* group = nullptr;
  owner_user = static_cast<uid_t>(strtoul(fields[kOwner].front().c_str(), &group, 10));
  owner_group = static_cast<gid_t>(strtoul(group + 1, nullptr, 10));
  constexpr int kOpenFolders = 32;
  for (const auto& folder : fields[kOwnedFolder])
    nftw(folder.c_str(), give_to_owner, kOpenFolders, FTW_PHYS | FTW_MOUNT);
  // After the change of owners, which alters the files' attributes.
  if (monitor != nullptr) write_access_report(*monitor);
  return status;
}
