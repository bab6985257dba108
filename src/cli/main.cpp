#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/embedded.hpp"
#include "cli/command_line.hpp"
#include "cli/completion.hpp"
#include "cli/terminal.hpp"
#include "launcher/launcher.hpp"
#include "runner/relocation.hpp"
#include "store/hosts.hpp"
#include "targets/ssh/wire.hpp"

namespace {

// Undoes what a careless parent can hand down.
void set_up_process() {
  // A closed standard stream would be taken by the next file that is opened.
  for (int fd = 0; fd <= STDERR_FILENO && fd >= 0;) {
    fd = open("/dev/null", O_RDWR);
    if (fd > STDERR_FILENO) close(fd);
  }
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  // Each running step takes a descriptor, and training code wants many too.
  rlimit files{};
  constexpr rlim_t kEnoughFiles = 65536;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < kEnoughFiles) {
    files.rlim_cur = std::min(files.rlim_max, kEnoughFiles);
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace cogway;
  if (argc > 0 && std::string_view(argv[0]) == launcher::kProcessName)
    return launcher::serve(embedded::warm_start_shim());
  set_up_process();
  if (argc == 3 && std::string_view(argv[1]) == targets::ssh::kAgentOption)
    return targets::ssh::serve(argv[2]);
  if (argc > 1 && argv[1] == cli::kCompleteCommand) return cli::complete({argv + 2, argv + argc});
  cli::Arguments arguments;
  Findings findings;
  try {
    const cli::Command command = cli::parse_command_line(argc, argv, arguments);
    if (command == nullptr) return cli::kSucceeded;
    store::Home home = store::Home::from_environment();
    const store::HostLock host_lock(home);
    // These lead out of a full disk, but even opening the store takes space.
    if (command == cli::gc || command == cli::cancel) home.drop_ballast();
    runner::StateStore state(std::move(home));
    for (const auto& root : runner::relocate_state(state))
      cli::print_error(std::format("note: the state directory was at {}; its paths are updated\n", root));
    return command(state, arguments);
  } catch (const Interrupted&) {
    cli::print_error("interrupted\n");
    return cli::kCanceled;
  } catch (const Error& error) {
    findings.error(error);
  } catch (const std::exception& failure) {
    findings.error(Error(Blame::Environment, failure.what()));
  }
  return cli::refuse(findings, arguments);
}
