#include "base/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/error.hpp"

// glibc 2.28 lacks it.
#pragma weak posix_spawn_file_actions_addchdir_np

namespace cogway {
namespace {

constexpr size_t kMostErrorBytes = 65536;
constexpr size_t kMostComplaintLines = 15;

std::atomic<int> interrupts{0};
int interrupt_event = -1;

void count_interrupt(int /*signal*/) {
  const int cause = errno;
  ++interrupts;
  eventfd_write(interrupt_event, 1);
  errno = cause;
}

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

using Streams = std::array<int, 3>;

pid_t spawn_directly(const Spawn& request, const Streams& streams, char** argv, char** environment) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int target = 0;
  for (const int stream : streams) posix_spawn_file_actions_adddup2(&actions, stream, target++);
  if (!request.folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, request.folder.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t blocked = signal_set(request.blocked_signals);
  const sigset_t reset = signal_set({SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM});
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setsigdefault(&attributes, &reset);
  posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                           (request.own_session ? POSIX_SPAWN_SETSID : 0)));
  pid_t child = -1;
  const int failure = posix_spawn(&child, request.program.c_str(), &actions, &attributes, argv, environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  if (failure != 0) system_failure("start", request.program);
  return child;
}

pid_t fork_and_exec(const Spawn& request, const Streams& streams, char** argv, char** environment) {
  Pipe complaints;
  const pid_t child = fork();
  if (child < 0) system_failure("start", request.program);
  if (child == 0) {
    try {
      if (request.own_session) setsid();
      int target = 0;
      for (const int stream : streams) dup2(stream, target++);
      if (request.before_exec) request.before_exec();
      if (!request.folder.empty() && chdir(request.folder.c_str()) != 0)
        system_failure("enter", request.folder);
      for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM}) std::signal(number, SIG_DFL);
      const sigset_t blocked = signal_set(request.blocked_signals);
      sigprocmask(SIG_SETMASK, &blocked, nullptr);
      execve(request.program.c_str(), argv, environment);
      system_failure("start", request.program);
    } catch (const std::exception& failure) {
      _exit(write_all(complaints.writer.get(), failure.what()) ? 126 : 127);
    }
  }
  complaints.writer.close();
  const std::string complaint = read_all(complaints.reader.get(), "a pipe");
  if (complaint.empty()) return child;
  wait_for_exit(child);
  throw Error(Blame::Environment, complaint);
}

}  // namespace

Environment caller_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view pair = *entry;
    const size_t equals = pair.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return environment;
}

std::string caller_variable(const std::string& name) {
  const char* value = getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::optional<std::string> find_program(const std::string& name, const std::string& search_path,
                                        const std::string& folder) {
  const Strings directories = contains(name, "/") ? Strings(1, folder) : split(search_path, ':');
  for (const auto& directory : directories) {
    std::string path = name.starts_with('/') ? name : directory + "/" + name;
    struct stat status{};
    if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111) != 0)
      return path;
  }
  return std::nullopt;
}

std::optional<std::string> find_program(const std::string& name) {
  return find_program(name, caller_variable("PATH"));
}

pid_t spawn(const Spawn& request) {
  static const Fd nothing = open_file("/dev/null", O_RDWR);
  Streams streams{request.input, request.output, request.errors};
  for (int& stream : streams) stream = stream < 0 ? nothing.get() : stream;
  Strings variables;
  variables.reserve(request.environment.size());
  for (const auto& [name, value] : request.environment) variables.push_back(name + "=" + value);
  const bool can_spawn = request.folder.empty() || posix_spawn_file_actions_addchdir_np != nullptr;
  const auto start = can_spawn && !request.before_exec ? spawn_directly : fork_and_exec;
  return start(request, streams, pointers_to(request.argv).data(), pointers_to(variables).data());
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string Finished::complaint() const {
  const Strings lines = split(errors, '\n');
  std::string complaint;
  for (size_t i = lines.size() - std::min(lines.size(), kMostComplaintLines); i < lines.size(); ++i) {
    complaint += "\n    " + excerpt(lines[i], 400);
  }
  return complaint;
}

Finished run_program(const Strings& argv, const Environment& environment, const LineHandler& on_error_line) {
  const auto program = find_program(argv.front());
  if (!program) bad_environment("cannot find the program {}", argv.front());
  Pipe output;
  Pipe errors;
  const int interrupts_before = interrupt_count();
  // A helper is in this process's group, and must survive a closed terminal if this process does.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  const std::vector<int> blocked_signals(hangup.sa_handler == SIG_DFL ? 0 : 1, SIGHUP);
  const pid_t child = spawn({.program = *program,
                             .argv = argv,
                             .environment = environment,
                             .output = output.writer.get(),
                             .errors = errors.writer.get(),
                             .blocked_signals = blocked_signals});
  output.writer.close();
  errors.writer.close();

  Finished finished;
  size_t reported = 0;
  std::array<pollfd, 2> streams{{{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}}};
  std::array<char, 16384> buffer;
  while ((streams[0].fd >= 0 || streams[1].fd >= 0) && interrupt_count() == interrupts_before) {
    if (poll(streams.data(), streams.size(), -1) < 0) continue;
    for (auto& stream : streams) {
      if (stream.revents == 0) continue;
      const ssize_t count = read(stream.fd, buffer.data(), buffer.size());
      auto& text = stream.fd == output.reader.get() ? finished.output : finished.errors;
      if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
      if (count == 0) stream.fd = -1;
    }
    for (size_t end = 0; (end = finished.errors.find('\n', reported)) != std::string::npos;
         reported = end + 1) {
      if (on_error_line) on_error_line(std::string_view(finished.errors).substr(reported, end - reported));
    }
    if (reported > 2 * kMostErrorBytes) {
      finished.errors.erase(0, reported - kMostErrorBytes);
      reported = kMostErrorBytes;
    }
  }
  const bool interrupted = interrupt_count() != interrupts_before;
  if (interrupted) kill(child, SIGKILL);
  finished.status = wait_for_exit(child);
  if (interrupted) throw Interrupted();
  return finished;
}

Fd watch_process(pid_t pid) {
  return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

sigset_t signal_set(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  return set;
}

void catch_interrupts() {
  if (interrupt_event >= 0) return;
  interrupt_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = count_interrupt;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGUSR1, &action, nullptr);
}

int interrupt_count() {
  return interrupts;
}

int interrupt_fd() {
  return interrupt_event;
}

void throw_if_interrupted() {
  if (interrupts > 0) throw Interrupted();
}

}  // namespace cogway
