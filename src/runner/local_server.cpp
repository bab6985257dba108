#include "runner/local_server.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/secret_values.hpp"

namespace cogway::runner {
namespace {

constexpr useconds_t kPollMicros = 5000;

pid_t start_server(const store::Home& home) {
  const Fd log = open_file(home.server_log(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  Environment environment = caller_environment();
  environment["COGWAY_HOME"] = home.root();
  return spawn({.program = "/proc/self/exe",
                .argv = {"cogway", "serve", "--on-demand", "--port=0"},
                .environment = std::move(environment),
                .errors = log.get(),
                .own_session = true});
}

}  // namespace

std::string owners_token(const store::Home& home) {
  return read_or_create_key(home.server_token());
}

ServerNote read_server_note(const store::Home& home) {
  const Strings words = split(read_file_if_present(home.server_lock()).value_or(""), ' ');
  if (words.size() != 2) return {};
  return {static_cast<int>(parse_integer(words[0]).value_or(0)),
          static_cast<pid_t>(parse_integer(words[1]).value_or(0))};
}

void write_server_note(const Fd& lock, ServerNote note) {
  // Of fixed width, so that one write replaces it.
  const std::string text = std::format("{:5} {:10}", note.port, note.pid);
  if (pwrite(lock.get(), text.data(), text.size(), 0) < 0) system_failure("write", "the server's lock");
}

LocalServer reach_server(const store::Home& home) {
  LocalServer server{.token = owners_token(home), .use = open_file(home.server_users(), O_RDWR | O_CREAT)};
  wait_for_lock(server.use, true);
  for (pid_t started = 0;; usleep(kPollMicros)) {
    throw_if_interrupted();
    const bool has_failed = started != 0 && waitpid(started, nullptr, WNOHANG) != 0;
    if (is_locked(home.server_lock())) {
      const ServerNote note = read_server_note(home);
      server.port = note.port;
      if (note.pid > 0 && kill(note.pid, 0) == 0) return server;
    } else if (has_failed) {
      bad_environment("cannot start a server: {}", join(last_lines(home.server_log(), 3), " "));
    } else if (started == 0) {
      started = start_server(home);
    }
  }
}

}  // namespace cogway::runner
