#include "observation/system_calls.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/error.hpp"

namespace cogway::observation {
namespace {

using CallKind = SystemCall::Kind;

constexpr int kNone = -1;
constexpr size_t kMaxLinkResolutions = 40;

// How a call's arguments are read. A path's directory descriptor is the argument before it, if there is one.
struct CallSyntax {
  enum class Form {
    Plain,
    Open,
    OpenWithStruct,
    Rename,
    HardLink,
    SymbolicLink,
    Connect,
    SignalAction,
    Timer,
    Bypass,
    Mount
  };

  const char* name;
  Form form = Form::Plain;
  Operation operation = Operation::Probe;
  int path_index = 0;
  bool has_directory = false;
  int flags_index = kNone;  // For a probe: AT_EMPTY_PATH there makes it an fstat, which needs no record.
};

using Form = CallSyntax::Form;

constexpr std::array kCallSyntaxes = std::to_array<CallSyntax>({
    {"openat", Form::Open, Operation::Read, 1, true},
    {"newfstatat", Form::Plain, Operation::Probe, 1, true, 3},
    {"statx", Form::Plain, Operation::Probe, 1, true, 2},
    {"open", Form::Open},
    {"openat2", Form::OpenWithStruct, Operation::Read, 1, true},
    {"creat", Form::Plain, Operation::Replace},
    {"stat"},
    {"lstat"},
    {"access"},
    {"readlink", Form::Plain, Operation::ReadLink},
    {"chdir"},
    {"faccessat", Form::Plain, Operation::Probe, 1, true},
    {"faccessat2", Form::Plain, Operation::Probe, 1, true},
    {"readlinkat", Form::Plain, Operation::ReadLink, 1, true},
    {"execve", Form::Plain, Operation::Execute},
    {"execveat", Form::Plain, Operation::Execute, 1, true},
    {"mkdir", Form::Plain, Operation::Write},
    {"mkdirat", Form::Plain, Operation::Write, 1, true},
    {"chmod", Form::Plain, Operation::ChangeMode},
    {"fchmodat", Form::Plain, Operation::ChangeMode, 1, true},
    {"truncate", Form::Plain, Operation::Update},
    {"unlink", Form::Plain, Operation::Replace},
    {"unlinkat", Form::Plain, Operation::Replace, 1, true},
    {"rmdir", Form::Plain, Operation::Replace},
    {"rename", Form::Rename, Operation::MoveHere, 1},
    {"renameat", Form::Rename, Operation::MoveHere, 3, true},
    {"renameat2", Form::Rename, Operation::MoveHere, 3, true},
    {"link", Form::HardLink, Operation::Replace, 1},
    {"linkat", Form::HardLink, Operation::Replace, 3, true},
    {"symlink", Form::SymbolicLink, Operation::Replace, 1},
    {"symlinkat", Form::SymbolicLink, Operation::Replace, 2, true},
    {"connect", Form::Connect},
    {"rt_sigaction", Form::SignalAction},
    {"setitimer", Form::Timer},
    {"io_uring_setup", Form::Bypass},
    {"mount", Form::Mount},
    {"move_mount", Form::Mount},
    {"chroot", Form::Mount},
    {"setns", Form::Mount},
});

const CallSyntax* find_syntax(int number) {
  // It has no destructor, since the observer's thread still runs during exit.
  static const auto syntaxes = [] {
    std::array<const CallSyntax*, 1024> by_number{};
    for (const auto& syntax : kCallSyntaxes) {
      const int index = seccomp_syscall_resolve_name(syntax.name);
      if (index >= 0) by_number.at(index) = &syntax;
    }
    return by_number;
  }();
  return number >= 0 && number < std::ssize(syntaxes) ? syntaxes[number] : nullptr;
}

std::string compile_filter() {
  seccomp_api_set(5);  // The level with notifications. Setting it spares the probing of the kernel.
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
  for (const auto& syntax : kCallSyntaxes) {
    std::vector<scmp_arg_cmp> conditions;
    if (syntax.flags_index != kNone)
      conditions = {{static_cast<unsigned>(syntax.flags_index), SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0}};
    if (syntax.form == Form::SignalAction)
      conditions = {{0, SCMP_CMP_EQ, SIGCHLD, 0}, {1, SCMP_CMP_NE, 0, 0}};
    const int number = seccomp_syscall_resolve_name(syntax.name);
    // A negative number is a call that this architecture lacks.
    if (number >= 0 && seccomp_rule_add_array(filter.get(), SCMP_ACT_NOTIFY, number, conditions.size(),
                                              conditions.data()) != 0)
      return "";
  }
  const Fd program(memfd_create("filter", MFD_CLOEXEC));
  if (seccomp_export_bpf(filter.get(), program.get()) != 0 || lseek(program.get(), 0, SEEK_SET) != 0)
    return "";
  return read_all(program.get(), "the seccomp filter");
}

// Linux 5.5 added the reply that lets a call continue.
bool can_continue_calls() {
  utsname system{};
  uname(&system);
  return strverscmp(system.release, "5.5") >= 0;
}

// Root without CAP_SYS_PTRACE, as in a container, may only inspect processes of its own user.
bool adopt_credentials(pid_t pid) {
  struct stat status{};
  if (geteuid() != 0 || stat(std::format("/proc/{}", pid).c_str(), &status) != 0) return false;
  // Unlike glibc's wrappers, the system calls change this thread only.
  syscall(SYS_setresgid, status.st_gid, -1, -1);
  syscall(SYS_setresuid, status.st_uid, -1, -1);
  setfsgid(status.st_gid);
  setfsuid(status.st_uid);
  return true;
}

Fd open_memory(pid_t pid, int flags) {
  return try_open(std::format("/proc/{}/mem", pid), flags);
}

// Leaves the cause of a failure in errno.
bool read_memory(pid_t pid, uint64_t address, void* buffer, size_t size) {
  const iovec local{buffer, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  const auto try_read = [&] {
    if (process_vm_readv(pid, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size)) return true;
    // Older Docker profiles forbid that call, but not this slower way.
    const Fd memory = errno == EPERM ? open_memory(pid, O_RDONLY) : Fd();
    return memory &&
           pread(memory.get(), buffer, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
  };
  return try_read() || (errno == EACCES && adopt_credentials(pid) && try_read());
}

struct UnreadableArgument : std::exception {};

// Empty if the call will fail for its address or length.
std::string read_string(pid_t pid, uint64_t address) {
  // A divisor of the page size, so that no read passes into an unmapped page.
  constexpr size_t kChunkBytes = 512;
  std::string text;
  for (std::array<char, kChunkBytes> chunk; text.size() < PATH_MAX;) {
    const size_t size = kChunkBytes - (address + text.size()) % kChunkBytes;
    if (!read_memory(pid, address + text.size(), chunk.data(), size)) {
      if (errno == EFAULT || errno == ESRCH || errno == EIO || errno == ENOENT) return "";
      throw UnreadableArgument();
    }
    const size_t length = strnlen(chunk.data(), size);
    text.append(chunk.data(), length);
    if (length < size) return text;
  }
  return "";
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))};
}

// Removes "." and "..". Only the directory that a ".." leaves is resolved, if it is a link.
std::string normalize_path(pid_t pid, const std::string& path, size_t link_count = 0) {
  if (!path.contains("/.") && !path.contains("//") && !path.ends_with('/')) return path;
  std::string normal;
  for (const auto& name : split(path, '/')) {
    if (name != "." && name != "..") normal.append("/").append(name);
    if (name != ".." || normal.empty()) continue;
    const std::string target = read_link(std::format("/proc/{}/root{}", pid, normal));
    normal.erase(normal.rfind('/'));
    if (!target.empty() && link_count < kMaxLinkResolutions) {
      normal =
          normalize_path(pid, (target.starts_with('/') ? "" : normal + "/") + target + "/..", link_count + 1);
      if (normal == "/") normal.clear();
    }
  }
  return normal.empty() ? "/" : normal;
}

// Empty if it names no path.
std::string read_path(const seccomp_notif& call, int index, bool has_directory) {
  const auto pid = static_cast<pid_t>(call.pid);
  std::string path = read_string(pid, call.data.args[index]);
  if (path.empty()) return "";
  if (constexpr std::string_view kOwnDirectory = "/proc/self/cwd/"; path.starts_with(kOwnDirectory)) {
    path.replace(0, kOwnDirectory.size(), "./");
    has_directory = false;
  }
  if (!path.starts_with('/')) {
    const int fd = has_directory ? static_cast<int>(call.data.args[index - 1]) : AT_FDCWD;
    const std::string link =
        fd == AT_FDCWD ? std::format("/proc/{}/cwd", pid) : std::format("/proc/{}/fd/{}", pid, fd);
    const std::string directory = read_link(link);
    if (directory.empty() && errno != ENOENT) throw UnreadableArgument();
    if (!directory.starts_with('/')) return "";
    path.insert(0, directory + "/");
  }
  return normalize_path(pid, path);
}

Operation classify_open_flags(uint64_t flags) {
  if ((flags & O_PATH) != 0 || (flags & O_TMPFILE) == O_TMPFILE) return Operation::Probe;
  if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return Operation::CreateExclusive;
  if ((flags & O_TRUNC) != 0) return Operation::Replace;
  if ((flags & O_ACCMODE) == O_WRONLY) return (flags & O_APPEND) != 0 ? Operation::Append : Operation::Write;
  return (flags & O_ACCMODE) == O_RDWR || (flags & O_CREAT) != 0 ? Operation::Update : Operation::Read;
}

SystemCall decode_path_call(const seccomp_notif& notification, const CallSyntax& syntax) {
  const auto pid = static_cast<pid_t>(notification.pid);
  SystemCall call{CallKind::Path, syntax.operation,
                  read_path(notification, syntax.path_index, syntax.has_directory)};
  if (call.path.empty()) return {};
  if (syntax.form == Form::Open || syntax.form == Form::OpenWithStruct) {
    uint64_t flags = notification.data.args[syntax.path_index + 1];
    if (syntax.form == Form::OpenWithStruct && !read_memory(pid, flags, &flags, sizeof flags)) return {};
    call.operation = classify_open_flags(flags);
  } else if (syntax.form == Form::Rename || syntax.form == Form::HardLink) {
    call.other_operation = syntax.form == Form::Rename ? Operation::MoveAway : Operation::HardLink;
    call.other_path = read_path(notification, syntax.has_directory ? 1 : 0, syntax.has_directory);
  } else if (syntax.form == Form::SymbolicLink) {
    call.kind = CallKind::Link;
    const std::string target = read_string(pid, notification.data.args[0]);
    call.other_path =
        normalize_path(pid, target.starts_with('/') ? target : parent_of(call.path) + "/" + target);
  }
  // The observer would wait for a FUSE server that waits for the observer.
  if (call.path == "/dev/fuse" && call.operation == Operation::Update) call.kind = CallKind::MountChange;
  return call;
}

}  // namespace

InstalledFilter install_filter() {
  std::string instructions = can_continue_calls() ? compile_filter() : "";
  if (instructions.empty()) return {};
  const sock_fprog program{static_cast<unsigned short>(instructions.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(instructions.data())};
  // libseccomp cannot set these flags. Without SPEC_ALLOW, kernels before 5.16 slow the process down.
  const auto try_install = [&] {
    constexpr unsigned kFlags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                      &program);
    if (fd < 0 && errno == EINVAL) fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, &program);
    return Fd(static_cast<int>(fd));
  };
  Fd listener = try_install();
  if (listener || errno != EACCES) return {std::move(listener)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return {try_install(), true};
}

SystemCall decode_system_call(const seccomp_notif& notification) {
  const CallSyntax* syntax = find_syntax(notification.data.nr);
  if (syntax == nullptr || syntax->form == Form::Bypass) return {CallKind::Unobservable};
  if (syntax->form == Form::Mount) return {CallKind::MountChange};
  if (syntax->form == Form::SignalAction) return {CallKind::ChildHandler};
  if (syntax->form == Form::Timer) {
    itimerval timer{};
    read_memory(static_cast<pid_t>(notification.pid), notification.data.args[1], &timer, sizeof timer);
    return {timerisset(&timer.it_interval) ? CallKind::IntervalTimer : CallKind::Irrelevant};
  }
  if (syntax->form == Form::Connect) {
    sa_family_t family = AF_INET;
    read_memory(static_cast<pid_t>(notification.pid), notification.data.args[1], &family, sizeof family);
    return {family == AF_INET || family == AF_INET6 ? CallKind::Connection : CallKind::Irrelevant};
  }
  try {
    return decode_path_call(notification, *syntax);
  } catch (const UnreadableArgument&) {
    return {CallKind::Unobservable};
  }
}

void enable_restart_in_shell(const seccomp_notif& notification) {
  const auto pid = static_cast<pid_t>(notification.pid);
  // The kernel's struct sigaction begins with the handler and the flags.
  std::array<unsigned long, 2> action{};
  if (!read_memory(pid, notification.data.args[1], action.data(), sizeof action) || action[0] <= 1 ||
      (action[1] & SA_RESTART) != 0)
    return;
  const std::string program = fs::path(get_executable(pid)).filename();
  if (!std::ranges::contains(std::array{"ash", "busybox", "dash", "ksh93", "mksh", "sh", "zsh"}, program))
    return;
  action[1] |= SA_RESTART;
  std::ignore = pwrite(open_memory(pid, O_WRONLY).get(), action.data(), sizeof action,
                       static_cast<off_t>(notification.data.args[1]));
}

bool grants_privileges(pid_t pid, const std::string& path) {
  struct stat program{};
  struct stat process{};
  if (stat(path.c_str(), &program) != 0 || stat(std::format("/proc/{}", pid).c_str(), &process) != 0 ||
      process.st_uid == 0)
    return false;
  // CUDA runs it as a precaution. It only has work to do while the device files are missing.
  if (path.ends_with("/nvidia-modprobe") && exists("/dev/nvidia-uvm")) return false;
  return ((program.st_mode & S_ISUID) != 0 && program.st_uid != process.st_uid) ||
         ((program.st_mode & S_ISGID) != 0 && program.st_gid != process.st_gid) ||
         getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
}

std::string get_executable(pid_t pid) {
  return read_link(std::format("/proc/{}/exe", pid));
}

}  // namespace cogway::observation
