#include "targets/ssh/link.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/hash.hpp"
#include "targets/cluster/http.hpp"
#include "targets/cluster/portable_program.hpp"
#include "targets/ssh/wire.hpp"

namespace cogway::targets::ssh {
namespace {

// A login shell may print anything before these.
constexpr std::string_view kReady = "cogway-agent:ready\n";
constexpr std::string_view kMissing = "cogway-agent:missing\n";

std::string program_folder(const std::string& state_folder) {
  static const std::string version = hash_of(read_file("/proc/self/exe", SIZE_MAX)).substr(0, 16);
  return std::format("{}/tools/agent-{}", state_folder, version);
}

}  // namespace

Link::Link(const Settings& settings, LineHandler say)
    : ssh_(settings.options.at("ssh").get<Strings>()),
      folder_(settings.options.value("folder", ".cogway")),
      setup_(settings.option("setup")),
      say_(std::move(say)) {
  if (folder_.starts_with("~/")) folder_.erase(0, 2);  // A command starts in the home folder.
}

Strings Link::command(const std::string& script) const {
  // It must also connect again unattended, so it never asks for a password.
  Strings words{"ssh",
                "-T",
                "-oBatchMode=yes",
                "-oConnectTimeout=15",
                "-oServerAliveInterval=15",
                "-oServerAliveCountMax=3"};
  words.insert(words.end(), ssh_.begin(), ssh_.end());
  words.push_back(script);
  return words;
}

void Link::upload(const std::string& from, const std::string& to, bool follows_links) const {
  const std::string name = fs::path(from).filename();
  const std::string partial = shell_quote(to + "." + random_hex(8));
  Strings words{"sh",
                "-c",
                R"(folder=$1 name=$2 how=$3; shift 3; tar "$how" - -C "$folder" "./$name" | "$@")",
                "sh",
                parent_of(from),
                name,
                follows_links ? "-chf" : "-cf"};
  const std::string script = std::format(
      "umask 077; [ -e {1} ] && exit; mkdir -p {0} && tar -xpof - -C {0} && mv -T {0}/{2} {1}; rm -rf {0}; [ "
      "-e {1} ]",
      partial, shell_quote(to), shell_quote(name));
  for (auto& word : command("sh -c " + shell_quote(script))) words.push_back(std::move(word));
  const Finished done = run_program(words, caller_environment());
  if (done.status == 0) return;
  const std::string message = std::format("cannot copy {} to {}:{}{}", from, host(), to, done.complaint());
  constexpr int kSshConnectionError = 255;
  if (done.status == kSshConnectionError) throw Outage(message);
  bad_environment("{}", message);
}

bool Link::start_agent() {
  const auto program = find_program("ssh");
  if (!program) bad_environment("the target needs ssh. Install the package openssh-client");
  const std::string script = std::format(
      "{0}\n[ -e {1} ] || {{ printf %s {3}; exit; }}\nprintf %s {4}\nexec {1}/loader --library-path {1} "
      "{1}/cogway {5} {2}",
      setup_, shell_quote(program_folder(folder_)), shell_quote(folder_), shell_quote(kMissing),
      shell_quote(kReady), kAgentOption);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) system_failure("start", "ssh");
  socket_ = Fd(ends[0]);
  Fd their_end(ends[1]);
  complaints_ = Fd(memfd_create("ssh", MFD_CLOEXEC));
  // In a session of its own, so that Ctrl-C leaves it to carry the cancel.
  process_ = spawn({.program = *program,
                    .argv = command("bash -lc " + shell_quote(script)),
                    .environment = caller_environment(),
                    .input = their_end.get(),
                    .output = their_end.get(),
                    .errors = complaints_.get(),
                    .own_session = true});
  their_end.close();
  std::string heard;
  for (char c = 0; !heard.ends_with(kReady) && read(socket_.get(), &c, 1) == 1;) heard += c;
  if (heard.ends_with(kReady)) return true;
  const std::string complaint = close();
  if (contains(heard, kMissing)) return false;
  throw Outage(std::format(
      "cannot reach {0}: {1}. `ssh {0} true` must work without a prompt, by a key or a ControlMaster", host(),
      complaint));
}

void Link::open() {
  if (start_agent()) return;
  say_(std::format("copying Cogway to {}:{}", host(), program_folder(folder_)));
  const std::string bundle = fs::temp_directory_path() / ("cogway-" + random_hex(12));
  const Strings files = files_of_program(fs::read_symlink("/proc/self/exe"));
  make_folders(bundle, 0700);
  for (size_t i = 0; i < files.size(); ++i)
    fs::create_symlink(files[i], bundle + "/" +
                                     (i == 0   ? "cogway"
                                      : i == 1 ? "loader"
                                               : fs::path(files[i]).filename().string()));
  try {
    upload(bundle, program_folder(folder_), true);
  } catch (...) {
    remove_tree(bundle);
    throw;
  }
  remove_tree(bundle);
  if (!start_agent()) bad_environment("cannot start Cogway on {}", host());
}

std::string Link::close() {
  if (!socket_) return "";
  socket_.close();
  kill(process_, SIGTERM);
  wait_for_exit(process_);
  const Strings lines = last_lines(std::format("/proc/self/fd/{}", complaints_.get()), 3);
  return lines.empty() ? "the connection was closed" : excerpt(join(lines, " "), 400);
}

}  // namespace cogway::targets::ssh
