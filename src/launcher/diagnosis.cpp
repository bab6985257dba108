#include "launcher/diagnosis.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <cstring>

#include "base/format.hpp"

namespace cogway::launcher {
namespace {

constexpr uint64_t kNearlyFullBytes = uint64_t{1} << 20;
constexpr size_t kSearchedLines = 20;
constexpr std::string_view kOutOfSpace = "out of disk space";
// Reading the kernel's counter costs as much as a short step does, so such steps share a reading.
constexpr Millis kCounterLifetime = 100;

int64_t memory_kills(bool must_be_fresh) {
  static int64_t count = 0;
  static Millis read_at = 0;
  if (!must_be_fresh && now() - read_at < kCounterLifetime) return count;
  read_at = now();
  for (const auto& line : split(read_file_if_present("/proc/vmstat").value_or(""), '\n')) {
    std::string_view rest = line;
    if (consume(rest, "oom_kill ")) count = parse_integer(rest).value_or(0);
  }
  return count;
}

bool is_full(const std::string& path) {
  struct statvfs status{};
  return statvfs(path.c_str(), &status) == 0 && status.f_blocks > 0 &&
         status.f_bavail * status.f_frsize < kNearlyFullBytes;
}

}  // namespace

Diagnosis::Diagnosis() : memory_kills_before_(memory_kills(false)) {}

std::string Diagnosis::explain(int status, const Request& request, const Log& log) const {
  // A shell reports a command that a signal killed as 128 plus the signal.
  const char* signal = status > 128 ? sigabbrev_np(status - 128) : nullptr;
  std::string plain = signal == nullptr
                          ? std::format("exit status {}", status)
                          : std::format("killed by signal SIG{} ({})", signal, sigdescr_np(status - 128));
  const Strings tail = last_lines(log.path(), kSearchedLines);
  const auto log_says = [&](std::string_view words) {
    return std::ranges::any_of(tail, [&](const std::string& line) { return contains(line, words); });
  };
  if (memory_kills(true) > memory_kills_before_ && (status == 128 + SIGKILL || log_says("Killed"))) {
    return std::format("out of memory: {}", plain);
  }
  if (!request.traces.remove_containers.empty() && status >= kEngineFailed && status < 128 &&
      (log_says("nvidia.com/gpu") || log_says("could not select device driver") || log_says("GPU vendor") ||
       log_says("nvidia-container"))) {
    return std::format(
        "its container could not be given a GPU ({}). Install the NVIDIA Container Toolkit, with CDI for "
        "podman",
        plain);
  }
  if (log_says("CUDA out of memory")) return std::format("out of GPU memory ({})", plain);
  if (!tail.empty() && tail.back().starts_with("MemoryError"))
    return std::format("out of memory ({})", plain);
  if (log.ran_out_of_space() || log_says("No space left on device") || log_says("Disk quota exceeded") ||
      is_full(request.output_folder) || is_full(request.record_path)) {
    return std::format("{} ({})", kOutOfSpace, plain);
  }
  return plain;
}

bool ran_out_of_space(const Exit& exit) {
  return exit.ending == Ending::Failed && exit.detail.starts_with(kOutOfSpace);
}

}  // namespace cogway::launcher
