#include "launcher/warm_start.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "launcher/guard.hpp"
#include "launcher/process_tree.hpp"

namespace cogway::launcher {
namespace {

constexpr size_t kMostInterpreters = 3;
// The launcher hears no signal meanwhile.
constexpr int kPatience = 5000;
// The command is sh, -ec, the loader's script, the component's source and the executor's arguments.
constexpr size_t kSourcePosition = 3;

// All other variables are the interpreter's from its birth, so whatever reads them at start-up gets them.
bool is_read_late(std::string_view name) {
  return name.starts_with("COGWAY_") || name.starts_with("KFP_POD_") || name == "KFP_RETRY_INDEX" ||
         name == "WANDB_RUN_ID" || name.starts_with("CUDA_");
}

const std::string& children_file() {
  static const std::string path = std::format("/proc/self/task/{}/children", getpid());
  return path;
}

// Fields that end with a zero byte, but for the last.
Fd write_request(const Process& process, const Strings& variables) {
  Strings fields{process.environment.at("TMPDIR") + "/tmp." + random_hex(10),
                 process.argv.at(kSourcePosition), std::to_string(variables.size())};
  fields.insert(fields.end(), variables.begin(), variables.end());
  fields.insert(fields.end(), process.argv.begin() + kSourcePosition + 1, process.argv.end());
  Fd file(memfd_create("request", MFD_CLOEXEC));
  if (!write_all(file.get(), join(fields, std::string_view("\0", 1)))) system_failure("write", "a request");
  return file;
}

}  // namespace

WarmStarter::Interpreter::Interpreter(Environment variables, const std::string& folder, std::string_view shim,
                                      observation::Monitor* monitor)
    : environment(variables) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    system_failure("start", "Python");
  socket = Fd(ends[0]);
  const Fd their_end(ends[1]);
  Pipe pipe;
  // The first two are what the loader's shell would add.
  variables["PWD"] = folder;
  variables["_KFP_RUNTIME"] = "true";
  variables[kLauncherVariable] = launcher_mark();
  const std::string program = find_program("python3", variables["PATH"]).value_or("python3");
  const Spawn command{.program = program,
                      .argv = {"python3", "-c", std::string(shim)},
                      .environment = std::move(variables),
                      .folder = folder,
                      .input = their_end.get(),
                      .output = pipe.writer.get(),
                      .errors = pipe.writer.get(),
                      .own_session = true};
  id = monitor == nullptr ? spawn(command) : monitor->start_process([&] { return spawn(command); });
  output = std::move(pipe.reader);
}

WarmStarter::Interpreter::~Interpreter() {
  if (id == 0) return;
  kill(-id, SIGKILL);
  wait_for_exit(id);
}

std::optional<std::string> WarmStarter::Interpreter::receive(int patience) {
  pollfd news{socket.get(), POLLIN, 0};
  std::array<char, 64> buffer{};
  const ssize_t size =
      poll(&news, 1, patience) == 1 ? recv(socket.get(), buffer.data(), buffer.size(), 0) : 0;
  return size > 0 ? std::optional(std::string(buffer.data(), static_cast<size_t>(size))) : std::nullopt;
}

bool WarmStarter::Interpreter::is_ready() {
  pollfd said{output.get(), POLLIN, 0};
  return receive(kPatience) == "ready" && poll(&said, 1, 0) == 0;
}

pid_t WarmStarter::Interpreter::begin(const std::vector<int>& files) {
  const size_t bytes = files.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(bytes));
  char byte = 0;
  iovec content{&byte, 1};
  msghdr message{
      .msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), files.data(), bytes);
  if (sendmsg(socket.get(), &message, MSG_NOSIGNAL) != 1) return 0;
  while (const auto news = receive(kPatience)) {
    if (std::string_view rest = *news; consume(rest, "began "))
      return static_cast<pid_t>(parse_integer(rest).value_or(0));
  }
  return 0;
}

WarmStarter::Interpreter* WarmStarter::provide(const Environment& environment, const std::string& folder,
                                               observation::Monitor* monitor) {
  interpreters_.remove_if([](const Interpreter& each) { return each.id == 0; });
  const auto found = std::ranges::find(interpreters_, environment, &Interpreter::environment);
  if (found != interpreters_.end()) {
    interpreters_.splice(interpreters_.begin(), interpreters_, found);
    return &interpreters_.front();
  }
  if (unfit_.contains(environment.at("PATH")) || !exists(children_file())) return nullptr;
  if (interpreters_.size() == kMostInterpreters) interpreters_.pop_back();
  if (interpreters_.emplace_front(environment, folder, shim_, monitor).is_ready())
    return &interpreters_.front();
  interpreters_.pop_front();
  unfit_.insert(environment.at("PATH"));
  return nullptr;
}

pid_t WarmStarter::start(const Process& process, const Fd& output, observation::Monitor* monitor) {
  Environment early;
  Strings late;
  for (const auto& [name, value] : process.environment) {
    if (is_read_late(name)) {
      late.push_back(name + "=" + value);
    } else {
      early.emplace_hint(early.end(), name, value);
    }
  }
  Interpreter* interpreter = provide(early, process.working_folder, monitor);
  if (interpreter == nullptr) return 0;
  const Fd request = write_request(process, late);
  const auto namespaces = process.guard.covers.empty() ? std::vector<Fd>() : namespaces_of(process.guard);
  std::vector<int> files{request.get(), output.get()};
  for (const Fd& each : namespaces) files.push_back(each.get());
  if (monitor != nullptr) monitor->expect_namespace_changes(static_cast<int>(namespaces.size()));
  const pid_t step = interpreter->begin(files);
  if (step == 0) interpreters_.pop_front();
  // An overlay's upper folder serves once.
  if (step == 0 && !namespaces.empty()) {
    for (size_t i = 0; i < process.guard.covers.size(); ++i)
      remove_tree(work_folder_of(process.guard, i) + "/work");
  }
  return step_ = step;
}

std::optional<int> WarmStarter::hear() {
  Interpreter& interpreter = interpreters_.front();
  const auto news = interpreter.receive(0);
  if (!news) {
    // Only then have its children come to us.
    if (interpreter.id != 0) wait_for_exit(std::exchange(interpreter.id, 0));
    step_ = 0;
    return std::nullopt;
  }
  // Other ends are those of processes that were killed while they waited for a request.
  std::string_view status = *news;
  if (!consume(status, std::format("ended {} ", step_))) return std::nullopt;
  step_ = 0;
  return static_cast<int>(parse_integer(status).value_or(1));
}

void WarmStarter::dismiss_idle() {
  while (interpreters_.size() > (step_ != 0 ? 1 : 0)) interpreters_.pop_back();
}

void WarmStarter::wake() const {
  if (step_ != 0 && interpreters_.front().id != 0) kill(interpreters_.front().id, SIGCONT);
}

void WarmStarter::forget(pid_t child) {
  if (child == step_) step_ = 0;
  for (Interpreter& interpreter : interpreters_) {
    if (interpreter.id != child) continue;
    interpreter.id = 0;
    // Those that wait for a request then leave. What it had sent can still be read.
    shutdown(interpreter.socket.get(), SHUT_WR);
  }
}

std::set<pid_t> WarmStarter::interpreters() const {
  std::set<pid_t> ids;
  for (const Interpreter& interpreter : interpreters_) {
    if (interpreter.id != 0) ids.insert(interpreter.id);
  }
  return ids;
}

bool WarmStarter::has_other_children() const {
  const size_t own = interpreters().size();
  if (own == 0) return true;
  // The monitor starts processes from a thread of its own.
  size_t child_count = 0;
  for (const auto& thread : list_folder("/proc/self/task"))
    child_count +=
        split(read_file_if_present("/proc/self/task/" + thread + "/children").value_or(""), ' ').size();
  return child_count > own;
}

}  // namespace cogway::launcher
