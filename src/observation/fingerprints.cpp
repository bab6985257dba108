#include "observation/fingerprints.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "storage/content.hpp"

namespace cogway::observation {
namespace {

constexpr int64_t kMaxDigestedFileBytes = int64_t{16} << 20;
constexpr int64_t kMaxDigestedBytes = int64_t{64} << 20;
constexpr int64_t kMaxDigestedFiles = 4096;
// File times tick coarsely, so a file this young could change again and keep its attributes.
constexpr int64_t kSettlingTimeNs = 2'000'000'000;
constexpr std::string_view kDirectorySignature = "directory";

int64_t to_nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

std::string format_file_signature(const struct stat& status) {
  return std::format("{:x} {:x} {:x} {:x}", status.st_size, status.st_ino, to_nanoseconds(status.st_ctim),
                     to_nanoseconds(status.st_mtim));
}

// Of the first `byte_count` bytes. Empty if they cannot be read.
std::string digest_prefix(const std::string& path, int64_t byte_count) {
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK);
  Hasher hasher;
  std::array<char, 65536> buffer;
  while (byte_count > 0) {
    const ssize_t count = read(file.get(), buffer.data(), std::min<size_t>(buffer.size(), byte_count));
    if (count <= 0) return "";
    hasher.bytes({buffer.data(), static_cast<size_t>(count)});
    byte_count -= count;
  }
  return hasher.hex();
}

std::string digest_file(const std::string& path, int64_t size) {
  const std::string digest = digest_prefix(path, size);
  return digest.empty() ? ""
                        : std::format("{:x} {}{}", size, digest, access(path.c_str(), X_OK) == 0 ? "x" : "");
}

std::string digest_tree(const std::string& path, const std::string& state_directory) {
  try {
    return storage::digest_of(path, {.left_out = {state_directory}, .is_code = true});
  } catch (const Error&) {
    return "";  // A file is unreadable, which leaves its attributes.
  }
}

bool is_importable(const std::string& directory, const std::string& name) {
  constexpr std::array kSuffixes{".py", ".pyc", ".so", ".pth", ".dist-info", ".egg-info", ".egg-link"};
  return std::ranges::any_of(kSuffixes, [&](const char* suffix) { return name.ends_with(suffix); }) ||
         (!name.contains('.') && exists(std::format("{}/{}/__init__.py", directory, name)));
}

struct TreeScan {
  uint64_t checksum = 0;
  int64_t byte_count = 0;
  int64_t file_count = 0;
  int64_t change_time_ns = 0;
};

std::optional<TreeScan> walk_tree(const std::string& root, size_t max_entry_count,
                                  const std::string& state_directory) {
  TreeScan scan;
  size_t entry_count = 0;
  const int interrupts_before = interrupt_count();
  for (Strings pending{root}; !pending.empty();) {
    if (interrupt_count() != interrupts_before) throw Interrupted();
    const std::string path = std::move(pending.back());
    pending.pop_back();
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    scan.change_time_ns = std::max(scan.change_time_ns, to_nanoseconds(status.st_ctim));
    const bool is_file = S_ISREG(status.st_mode);
    // A sum does not depend on the order of the walk.
    scan.checksum +=
        short_hash_of(path.substr(root.size()) + "/" + (is_file ? format_file_signature(status) : ""));
    scan.byte_count += is_file ? status.st_size : 0;
    scan.file_count += is_file ? 1 : 0;
    for (const auto& name : S_ISDIR(status.st_mode) ? list_folder(path) : Strings()) {
      if (++entry_count > max_entry_count) return std::nullopt;
      std::string child = path + "/" + name;
      if (name != ".git" && name != "__pycache__" && child != state_directory)
        pending.push_back(std::move(child));
    }
  }
  return scan;
}

}  // namespace

PathState get_path_state(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {.signature = std::string(storage::kAbsent)};
  if (S_ISREG(status.st_mode))
    return {PathState::Type::File, format_file_signature(status), status.st_size,
            to_nanoseconds(status.st_ctim), to_nanoseconds(status.st_mtim)};
  if (!S_ISDIR(status.st_mode)) return {PathState::Type::Special, "special"};
  // Files below a link may be recorded by their real paths, so the link must keep its target.
  std::error_code ignored;
  const bool is_linked = fs::canonical(path, ignored) != path;
  return {PathState::Type::Directory, is_linked ? std::format("{} {:x}", kDirectorySignature, status.st_ino)
                                                : std::string(kDirectorySignature)};
}

std::string read_link_target(const std::string& path) {
  std::error_code failure;
  return fs::read_symlink(path, failure);
}

int64_t get_file_clock_ns() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return to_nanoseconds(time);
}

Strings list_names(const std::string& directory, Access::Kind kind) {
  Strings names;
  std::error_code failure;
  for (fs::directory_iterator entry(directory, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (name == "__pycache__" || (kind == Access::Kind::ImportListing && !is_importable(directory, name)))
      continue;
    std::error_code ignored;
    names.push_back(entry->is_directory(ignored) ? name + "/" : name);
  }
  std::ranges::sort(names);
  return names;
}

std::string hash_names(const Strings& names) {
  return hash_of(join(names, std::string_view("\0", 1)));
}

bool Fingerprinter::consume_budget(int64_t byte_count, int64_t file_count) {
  if (used_bytes_ + byte_count > kMaxDigestedBytes || used_files_ + file_count > kMaxDigestedFiles)
    return false;
  used_bytes_ += byte_count;
  used_files_ += file_count;
  return true;
}

Fingerprint Fingerprinter::fingerprint_path(const std::string& path, const PathState& state,
                                            bool may_digest) {
  Fingerprint fingerprint{state.signature};
  if (!may_digest || state.type != PathState::Type::File || state.size > kMaxDigestedFileBytes ||
      !consume_budget(state.size, 1))
    return fingerprint;
  fingerprint.digest = digest_file(path, state.size);
  if (get_path_state(path).signature != state.signature) fingerprint.digest.clear();
  if (!fingerprint.digest.empty() && get_file_clock_ns() - state.change_time_ns < kSettlingTimeNs)
    fingerprint.signature.clear();
  return fingerprint;
}

Fingerprint Fingerprinter::fingerprint_prefix(const std::string& path, const PathState& state) {
  const bool is_small = state.size <= kMaxDigestedFileBytes && consume_budget(state.size, 1);
  return {std::to_string(state.size), is_small ? digest_prefix(path, state.size) : ""};
}

std::optional<TreeState> Fingerprinter::scan_tree(const std::string& path, size_t max_entry_count) {
  const auto scan = walk_tree(path, max_entry_count, state_directory_);
  if (!scan) return std::nullopt;
  TreeState tree{{std::format("{:x}", scan->checksum)}, scan->file_count == 0, scan->change_time_ns};
  if (consume_budget(scan->byte_count, scan->file_count))
    tree.fingerprint.digest = digest_tree(path, state_directory_);
  if (!tree.fingerprint.digest.empty() && get_file_clock_ns() - scan->change_time_ns < kSettlingTimeNs)
    tree.fingerprint.signature.clear();
  return tree;
}

bool is_unchanged(const Access& access, const std::string& local_path, const std::string& state_directory) {
  const auto& [signature, digest] = access.fingerprint;
  switch (access.kind) {
    case Access::Kind::Path: {
      const PathState state = get_path_state(local_path);
      if (state.signature == signature) return true;
      if (state.type == PathState::Type::Directory) return signature == kDirectorySignature;
      return state.type == PathState::Type::File && digest.starts_with(std::format("{:x} ", state.size)) &&
             digest == digest_file(local_path, state.size);
    }
    case Access::Kind::Listing:
    case Access::Kind::ImportListing: return signature == hash_names(list_names(local_path, access.kind));
    case Access::Kind::Tree: {
      const auto scan = walk_tree(local_path, kMaxTreeEntries, state_directory);
      if (scan && std::format("{:x}", scan->checksum) == signature) return true;
      return scan && !digest.empty() && scan->byte_count <= kMaxDigestedBytes &&
             digest == digest_tree(local_path, state_directory);
    }
    case Access::Kind::Appended: {
      const int64_t size = parse_integer(signature).value_or(0);
      const PathState state = get_path_state(local_path);
      return state.type == PathState::Type::File && state.size >= size &&
             (digest.empty() || digest == digest_prefix(local_path, size));
    }
    case Access::Kind::Link: return read_link_target(local_path) == signature;
    case Access::Kind::Program: return find_program(fs::path(local_path).filename()) == local_path;
    case Access::Kind::Bucket: break;
  }
  return false;
}

}  // namespace cogway::observation
