#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"
#include "observation/access_list.hpp"

// Taking fingerprints of local paths, and comparing stored ones with the present state.
namespace cogway::observation {

// A path's attributes, after following links.
struct PathState {
  enum class Type { Absent, File, Directory, Special };

  Type type = Type::Absent;
  std::string signature;
  int64_t size = 0;
  int64_t change_time_ns = 0;
  int64_t modification_time_ns = 0;
};

PathState get_path_state(const std::string& path);
// Empty if `path` is no symbolic link.
std::string read_link_target(const std::string& path);

// The time that a file changed now would get, in nanoseconds.
int64_t get_file_clock_ns();

// The names in `directory` that count for `kind`, which is Listing or ImportListing. Those of directories end
// with a slash.
Strings list_names(const std::string& directory, Access::Kind kind);
std::string hash_names(const Strings& names);

struct TreeState {
  Fingerprint fingerprint;
  bool is_empty = true;  // It is absent, or holds no files.
  int64_t change_time_ns = 0;
};

// A named path may be a whole file system, so its scan gives up early.
constexpr size_t kMaxNamedTreeEntries = 200'000;
constexpr size_t kMaxTreeEntries = 20'000'000;

// Digests content while a fixed budget of bytes and files lasts, so that a step never waits for a second
// read of a large data set.
class Fingerprinter {
 public:
  // `state_directory` never counts as part of a tree that contains it.
  explicit Fingerprinter(std::string state_directory) : state_directory_(std::move(state_directory)) {}

  Fingerprint fingerprint_path(const std::string& path, const PathState& state, bool may_digest);
  Fingerprint fingerprint_prefix(const std::string& path, const PathState& state);
  // std::nullopt if there are more than `max_entry_count` entries below `path`.
  std::optional<TreeState> scan_tree(const std::string& path, size_t max_entry_count);

 private:
  bool consume_budget(int64_t byte_count, int64_t file_count);

  std::string state_directory_;
  int64_t used_bytes_ = 0;
  int64_t used_files_ = 0;
};

// Whether `local_path`, where `access.path` is on this machine, is as `access` recorded it. Not for buckets.
bool is_unchanged(const Access& access, const std::string& local_path, const std::string& state_directory);

}  // namespace cogway::observation
