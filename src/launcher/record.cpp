#include "launcher/record.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "launcher/bucket_mounts.hpp"
#include "launcher/host_identity.hpp"
#include "launcher/process_tree.hpp"

namespace cogway::launcher {
namespace {

constexpr size_t kMaxRecordBytes = size_t{1} << 30;

bool has_local_pid(const Json& start) {
  // The records of earlier state formats name no pid namespace.
  return member(start, "boot") == get_boot_id() &&
         start.value("pid_namespace", get_pid_namespace()) == get_pid_namespace();
}

Json first_line(std::string_view content) {
  return Json::parse(content.substr(0, content.find('\n')), nullptr, false);
}

Exit clear_away_lost(const Json& start, bool has_torn_exit, const std::string& path) {
  Exit exit{.ending = Ending::Interrupted, .detail = "its launcher was killed", .ended = now()};
  if (has_torn_exit || !start.contains("traces"))
    exit.detail = std::format("its record {} is truncated or damaged", path);
  if (!start.contains("traces")) return exit;
  if (start["boot"] != get_boot_id()) exit.detail = "the machine restarted";
  const auto traces = start["traces"].get<Traces>();
  for (const auto& command : traces.remove_containers) {
    if (find_program(command.front())) run_program(command, caller_environment());
  }
  kill_marked_processes(std::format("{}={}", kAttemptVariable, traces.attempt));
  if (start.contains("launcher"))
    kill_marked_processes(std::format("{}={}", kLauncherVariable, text_of(start["launcher"])));
  for (const auto& point : traces.mount_points) unmount(point);
  for (const auto& folder : traces.folders) remove_tree(folder);
  return exit;
}

}  // namespace

std::optional<Record> Record::claim(const std::string& path, const Traces& traces) {
  Fd file = open_file(path, O_RDWR | O_CREAT);
  if (!try_lock(file) || lseek(file.get(), 0, SEEK_END) != 0) return std::nullopt;
  Json start;
  start["pid"] = getpid();
  start["boot"] = get_boot_id();
  start["pid_namespace"] = get_pid_namespace();
  start["host"] = get_host_name();
  start["traces"] = traces;
  start["launcher"] = launcher_mark();
  const std::string line = dump(start) + "\n";
  if (!write_all(file.get(), line)) system_failure("write", path);
  return Record(std::move(file), static_cast<off_t>(line.size()));
}

bool Record::finish(const Exit& exit, bool flush) {
  lseek(file_.get(), exit_offset_, SEEK_SET);
  return write_all(file_.get(), encode(exit)) && (!flush || fdatasync(file_.get()) == 0);
}

std::optional<Exit> settle(const std::string& path) {
  const Fd file = open_file(path, O_RDWR | O_CREAT);
  if (!try_lock(file)) return std::nullopt;
  const std::string content = read_all(file.get(), path, kMaxRecordBytes);
  if (content.empty()) {
    Exit exit{.ending = Ending::NeverStarted, .ended = now()};
    if (!write_all(file.get(), "{}\n" + encode(exit))) system_failure("write", path);
    return exit;
  }
  const size_t first_end = content.find('\n');
  const std::string_view second =
      first_end == std::string::npos ? "" : std::string_view(content).substr(first_end + 1);
  if (auto exit = decode_exit(second)) return exit;
  return clear_away_lost(first_line(content), !second.empty(), path);
}

pid_t launcher_of(const std::string& path) {
  const Json start = first_line(read_file_if_present(path, kMaxRecordBytes).value_or(""));
  const Json& pid = member(start, "pid");
  return pid.is_number_integer() && has_local_pid(start) ? pid.get<pid_t>() : 0;
}

std::optional<std::string> find_remote_launcher(const std::string& path) {
  if (!is_locked(path)) return std::nullopt;
  const Json start = first_line(read_file_if_present(path, kMaxRecordBytes).value_or(""));
  if (!start.contains("pid") || has_local_pid(start)) return std::nullopt;
  return start.value("host", "unknown");
}

}  // namespace cogway::launcher
