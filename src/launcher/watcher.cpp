#include "launcher/watcher.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/error.hpp"
#include "launcher/metrics_mask.hpp"

namespace cogway::launcher {
namespace {

using namespace std::chrono_literals;

// Looks grow rarer with the attempt's age, so a short one has detail and a long one costs nothing.
constexpr Millis kAgePerInterval = 30;
constexpr Millis kShortestInterval = 1000;
constexpr Millis kLongestLookInterval = 5000;
constexpr Millis kLongestSampleInterval = 60'000;
// The step's output waits meanwhile.
constexpr Millis kSearchPatience = 50;
constexpr Millis kLastSearchPatience = 2000;
// Searching may take this long in all, and a small part of the attempt's time beyond that.
constexpr auto kFreeSearching = 500ms;
constexpr Millis kAgePerSearching = 3000;
constexpr size_t kMostHeldBytes = size_t{16} << 20;
constexpr size_t kMaskedAtOnce = size_t{1} << 20;

// Writers make a folder in the working one unless they are told otherwise.
Strings folders_of(const Request& request) {
  Strings folders = request.watched_folders;
  for (const auto& process : request.processes) {
    const Mount* mount = innermost_mount(process.mounts, process.working_folder);
    const std::string folder = mount == nullptr
                                   ? process.working_folder
                                   : mount->source + process.working_folder.substr(mount->target.size());
    if (std::ranges::any_of(request.traces.folders, [&](const auto& own) { return is_inside(folder, own); }))
      folders.push_back(folder);
  }
  return folders;
}

}  // namespace

Watcher::Watcher(const Request& request, Log& log)
    : request_(request),
      log_(log),
      due_(started_ + kShortestInterval),
      tensorboard_(folders_of(request), request.secrets),
      sampler_(request) {}

template <typename Measure>
void Watcher::harmlessly(Measure measure) {
  try {
    measure();
  } catch (const std::exception& failure) {
    due_ = INT64_MAX;
    log_.say(std::format("no more metrics are gathered: {}", failure.what()));
  }
}

void Watcher::look() {
  if (now() >= due_) harmlessly([&] { gather(); });
}

void Watcher::gather() {
  const Millis age = now() - started_;
  const auto after_at_most = [&](Millis longest) {
    return now() + std::clamp(age / kAgePerInterval, kShortestInterval, longest);
  };
  lines_ += sampler_.gpu_answer();
  if (now() >= sample_due_) {
    sample_due_ = after_at_most(kLongestSampleInterval);
    lines_ += sampler_.sample();
  }
  if (searching_ < kFreeSearching + std::chrono::milliseconds(age / kAgePerSearching)) {
    const auto began = std::chrono::steady_clock::now();
    tensorboard_.search(kSearchPatience);
    searching_ += std::chrono::steady_clock::now() - began;
  }
  due_ = tensorboard_.read(lines_) ? now() : after_at_most(kLongestLookInterval);
  mask_secrets(false);
  append(lines_.size() > kMostHeldBytes);
}

void Watcher::finish() {
  harmlessly([&] { mask_secrets(true); });
  harmlessly([&] {
    lines_ += sampler_.gpu_answer();
    tensorboard_.restart_search();
    tensorboard_.search(kLastSearchPatience);
    while (tensorboard_.read(lines_)) append(true);
    append(true);
  });
}

// A name would carry a secret into every report.
void Watcher::mask_secrets(bool is_last) {
  Mask mask(request_.secrets);
  if (mask.is_empty()) return;
  const Fd file = try_open(request_.metrics_path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  const off_t size = file ? lseek(file.get(), 0, SEEK_END) : 0;
  if (size < masked_) masked_ = 0;
  while (masked_ < size) {
    std::string buffer(std::min(kMaskedAtOnce, static_cast<size_t>(size - masked_)), '\0');
    if (pread(file.get(), buffer.data(), buffer.size(), masked_) != std::ssize(buffer)) return;
    const size_t whole_lines = buffer.rfind('\n') + 1;
    if (whole_lines == 0 && buffer.size() < kMaskedAtOnce && !is_last) return;
    if (whole_lines > 0) buffer.resize(whole_lines);
    if (mask_metrics(mask, buffer) && pwrite(file.get(), buffer.data(), buffer.size(), masked_) < 0) return;
    masked_ += std::ssize(buffer);
  }
}

// The step appends to the same file, and a line that it has half written must not be split.
void Watcher::append(bool is_last) {
  if (lines_.empty()) return;
  const Fd file = try_open(request_.metrics_path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  char last = '\n';
  if (size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n') {
    if (!is_last) return;
    lines_.insert(0, "\n");
  }
  // As with the log, a full disk loses points and not work.
  std::ignore = write_all(file.get(), std::exchange(lines_, ""));
}

}  // namespace cogway::launcher
