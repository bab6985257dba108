#include "observation/import_detector.hpp"

#include <algorithm>
#include <utility>

#include "base/files.hpp"

namespace cogway::observation {
namespace {

constexpr int kImportProbeCount = 3;
constexpr size_t kMaxThreadCount = 4096;
constexpr size_t kMaxDirectoryCount = 16384;

}  // namespace

ImportDetector::ThreadState& ImportDetector::get_state(pid_t thread) {
  if (threads_.size() > kMaxThreadCount) {
    for (const auto& entry : threads_) undecided_directories_.insert(entry.second.undecided_directory);
    threads_.clear();
  }
  return threads_[thread];
}

std::string ImportDetector::record_probe(pid_t thread, const std::string& path) {
  ThreadState& state = get_state(thread);
  state.probe_count = path == state.probed_path ? state.probe_count + 1 : 1;
  state.probed_path = path;
  std::string directory = std::exchange(state.undecided_directory, "");
  if (directory.empty()) return "";
  const bool is_search_path_entry = (path.contains("/python3") && path.ends_with(".zip")) ||
                                    (path != directory && import_directories_.contains(path));
  return is_search_path_entry ? "" : directory;
}

std::string ImportDetector::record_other_call(pid_t thread) {
  ThreadState& state = get_state(thread);
  state.probe_count = 0;
  return std::exchange(state.undecided_directory, "");
}

bool ImportDetector::record_listing(pid_t thread, const std::string& directory) {
  ThreadState& state = get_state(thread);
  const int probe_count = directory == state.probed_path ? state.probe_count : 0;
  state.probe_count = 0;
  if (!state.undecided_directory.empty())
    undecided_directories_.insert(std::exchange(state.undecided_directory, ""));
  if (probe_count >= kImportProbeCount && import_directories_.size() < kMaxDirectoryCount &&
      state.listed_directories.insert(directory).second) {
    import_directories_.insert(directory);
    return true;
  }
  if (probe_count == 0 || !import_directories_.contains(directory)) return false;
  state.undecided_directory = directory;
  return true;
}

void ImportDetector::record_module(const std::string& path) {
  if (module_directories_.size() >= kMaxDirectoryCount) return;
  const std::string directory = parent_of(path);
  module_directories_.insert(directory);
  module_directories_.insert(parent_of(directory));
}

bool ImportDetector::is_confirmed(const std::string& directory, bool is_working_directory) const {
  return (is_working_directory || module_directories_.contains(directory)) &&
         !undecided_directories_.contains(directory) &&
         std::ranges::none_of(
             threads_, [&](const auto& entry) { return entry.second.undecided_directory == directory; });
}

}  // namespace cogway::observation
