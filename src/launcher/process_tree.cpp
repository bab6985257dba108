#include "launcher/process_tree.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"

namespace cogway::launcher {
namespace {

using namespace std::chrono_literals;

// A process that is stuck in the kernel is given up on after this many rounds.
constexpr int kMostKillRounds = 1000;

struct Entry {
  pid_t id;
  pid_t parent;
  pid_t session;
};

std::string read_proc(pid_t id, std::string_view name) {
  try {
    return read_file(std::format("/proc/{}/{}", id, name));
  } catch (const Error&) {
    return "";  // It has ended, or is someone else's.
  }
}

std::vector<Entry> live_processes() {
  std::vector<Entry> processes;
  const auto as_id = [](const std::string& text) {
    return static_cast<pid_t>(parse_integer(text).value_or(0));
  };
  for (const auto& name : list_folder("/proc")) {
    const pid_t id = as_id(name);
    const std::string status = id > 0 ? read_proc(id, "stat") : "";
    // After the name: state, parent, group, session, ..., and the number of threads in 18th place.
    const Strings fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    if (fields.size() < 18 || (fields[0] == "Z" && fields[17] == "1")) continue;
    processes.push_back({id, as_id(fields[1]), as_id(fields[3])});
  }
  return processes;
}

void add_descendants(const std::vector<Entry>& processes, std::set<pid_t>& family) {
  for (size_t before = 0; before != family.size();) {
    before = family.size();
    for (const auto& process : processes) {
      if (family.contains(process.parent)) family.insert(process.id);
    }
  }
}

}  // namespace

const std::string& launcher_mark() {
  static const std::string mark = random_hex(16);
  return mark;
}

void signal_descendants(int signal, std::set<pid_t> spared) {
  const auto processes = live_processes();
  std::set<pid_t> family{getpid()};
  add_descendants(processes, family);
  add_descendants(processes, spared);
  spared.insert(getpid());
  for (const pid_t id : family) {
    if (spared.contains(id)) continue;
    kill(id, signal);
    if (signal == SIGTERM) kill(id, SIGCONT);  // A stopped process could not act on it.
  }
}

void kill_marked_processes(const std::string& variable) {
  const std::string mark = '\0' + variable + '\0';
  std::set<pid_t> sessions;
  for (int round = 0; round < kMostKillRounds; ++round) {
    const auto processes = live_processes();
    for (const auto& process : processes) {
      if (process.session != getsid(0) && contains('\0' + read_proc(process.id, "environ"), mark)) {
        sessions.insert(process.session);
      }
    }
    std::set<pid_t> family;
    for (const auto& process : processes) {
      if (sessions.contains(process.session)) family.insert(process.id);
    }
    add_descendants(processes, family);
    family.erase(getpid());
    if (family.empty()) return;
    for (const pid_t id : family) kill(id, SIGKILL);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace cogway::launcher
