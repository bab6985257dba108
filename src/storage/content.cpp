#include "storage/content.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <future>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "storage/file_digests.hpp"

namespace cogway::storage {
namespace {

constexpr size_t kEntriesAtOnce = 8192;
// Past this many files, one flush of the file system is faster than one for each.
constexpr size_t kMostSingleFlushes = 32;

// `status` is null for an entry that counts by its name alone.
using Visitor =
    std::function<void(const std::string& path, std::string_view name, const struct stat* status)>;

class Walk {
 public:
  Walk(const std::string& root, const Filter& filter, Visitor visitor)
      : root_(root), filter_(filter), visitor_(std::move(visitor)), interrupts_(interrupt_count()) {}

  void run() { visit(root_, AT_FDCWD, root_); }

 private:
  // Going by the open folder spares the kernel a walk down the whole path for each entry.
  void visit(const std::string& path, int parent, const std::string& entry_name) {
    if (interrupt_count() != interrupts_) throw Interrupted();
    const std::string_view name = std::string_view(path).substr(root_.size());
    struct stat status{};
    const bool is_there = fstatat(parent, entry_name.c_str(), &status, 0) == 0;
    const std::pair identity{status.st_dev, status.st_ino};
    if (!is_there || std::ranges::find(ancestors_, identity) != ancestors_.end()) {
      visitor_(path, name, nullptr);
      return;
    }
    visitor_(path, name, &status);
    if (!S_ISDIR(status.st_mode)) return;
    ancestors_.push_back(identity);
    const bool names_only = filter_.is_code && path.ends_with("/site-packages");
    const Fd folder = try_open(path, O_PATH);
    for (const auto& entry : list_folder(path)) {
      const std::string inner = path + "/" + entry;
      if (filter_.is_code && (entry == ".git" || entry == "__pycache__" || entry.ends_with(".egg-info")))
        continue;
      if (std::ranges::find(filter_.left_out, inner) != filter_.left_out.end()) continue;
      if (names_only) {
        visitor_(inner, std::string_view(inner).substr(root_.size()), nullptr);
      } else {
        folder ? visit(inner, folder.get(), entry) : visit(inner, AT_FDCWD, inner);
      }
    }
    ancestors_.pop_back();
  }

  const std::string& root_;
  const Filter& filter_;
  Visitor visitor_;
  int interrupts_;
  std::vector<std::pair<dev_t, ino_t>> ancestors_;
};

Millis last_change_of(const struct stat& status) {
  return status.st_ctim.tv_sec * 1000 + status.st_ctim.tv_nsec / 1'000'000;
}

class Signer {
 public:
  void add(std::string_view name, const struct stat* status) {
    hasher_.field(name);
    if (status == nullptr || S_ISDIR(status->st_mode)) return;
    const auto& [seconds, nanoseconds] = status->st_ctim;
    hasher_.field(std::format("{} {} {}.{} {}.{}", status->st_ino, status->st_size, seconds, nanoseconds,
                              status->st_mtim.tv_sec, status->st_mtim.tv_nsec));
    last_change_ = std::max(last_change_, last_change_of(*status));
  }

  Signature finish() const { return {hasher_.hex(), last_change_}; }

 private:
  Hasher hasher_;
  Millis last_change_ = 0;
};

// Gathers entries, so that their files can be read side by side.
class Digester {
 public:
  void add(const std::string& path, std::string_view name, const struct stat* status) {
    const bool is_file = status != nullptr && S_ISREG(status->st_mode);
    const char* other_kind = status != nullptr && S_ISDIR(status->st_mode) ? "folder" : "other";
    entries_.push_back({std::string(name),
                        !is_file                           ? other_kind
                        : (status->st_mode & S_IXUSR) != 0 ? "program"
                                                           : "file",
                        is_file});
    if (is_file) files_.push_back({path, static_cast<size_t>(status->st_size)});
    if (entries_.size() == kEntriesAtOnce) digest_gathered();
  }

  std::string finish() {
    digest_gathered();
    return hasher_.hex();
  }

 private:
  struct Entry {
    std::string name;
    const char* kind;
    bool is_file;
  };

  void digest_gathered() {
    digest_files(files_);
    auto file = files_.begin();
    for (const Entry& entry : entries_) {
      hasher_.field(entry.name).field(entry.kind);
      if (entry.is_file) hasher_.field(file++->digest);
    }
    entries_.clear();
    files_.clear();
  }

  Hasher hasher_;
  std::vector<Entry> entries_;
  std::vector<DigestedFile> files_;
};

void flush_one(const std::string& path, int (*flush)(int)) {
  const Fd file = try_open(path, O_RDONLY);
  // EINVAL is a file system that has nothing to flush.
  if (file && flush(file.get()) != 0 && errno != EINVAL) system_failure("write", path);
}

class Flusher {
 public:
  void add(const std::string& path, const struct stat* status) {
    if (status == nullptr || (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))) return;
    if (entries_.size() <= kMostSingleFlushes) entries_.push_back(path);
    bytes_ += static_cast<size_t>(status->st_size);
  }

  bool is_slow() const { return bytes_ >= kSlowBytes; }

  void finish(const std::string& root) const {
    if (entries_.size() > kMostSingleFlushes) {
      flush_one(root, syncfs);
      return;
    }
    for (const auto& entry : entries_) flush_one(entry, fsync);
    flush_one(parent_of(root), fsync);
  }

 private:
  static constexpr size_t kSlowBytes = size_t{4} << 20;

  Strings entries_;
  size_t bytes_ = 0;
};

}  // namespace

Signature signature_of(const std::string& path, const Filter& filter) {
  if (!exists(path)) return {std::string(kAbsent)};
  Signer signer;
  Walk(path, filter, [&](const std::string& /*whole*/, std::string_view name, const struct stat* status) {
    signer.add(name, status);
  }).run();
  return signer.finish();
}

Strings changed_between(const std::string& folder, const Filter& filter, Millis from, Millis to) {
  Strings names;
  Walk(folder, filter, [&](const std::string& /*whole*/, std::string_view name, const struct stat* status) {
    if (status == nullptr || S_ISDIR(status->st_mode) || !consume(name, "/")) return;
    if (const Millis changed = last_change_of(*status); changed >= from && changed <= to)
      names.emplace_back(name);
  }).run();
  return names;
}

std::string digest_of(const std::string& path, const Filter& filter) {
  if (!exists(path)) return std::string(kAbsent);
  Digester digester;
  Walk(path, filter, std::bind_front(&Digester::add, &digester)).run();
  return digester.finish();
}

Seal seal(const std::string& path) {
  if (!exists(path)) return {std::string(kAbsent), std::string(kAbsent)};
  Signer signer;
  Digester digester;
  Flusher flusher;
  Walk(path, {}, [&](const std::string& whole, std::string_view name, const struct stat* status) {
    signer.add(name, status);
    digester.add(whole, name, status);
    flusher.add(whole, status);
  }).run();
  // The disk writes while the cores hash.
  auto flushed = std::async(flusher.is_slow() ? std::launch::async : std::launch::deferred,
                            [&] { flusher.finish(path); });
  Seal result{signer.finish().text, digester.finish()};
  flushed.get();
  return result;
}

Strings links_in(const std::string& folder) {
  Strings links;
  for (Strings unread{folder}; !unread.empty();) {
    const std::string place = std::move(unread.back());
    unread.pop_back();
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(place.c_str()), closedir);
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (entry->d_type == DT_REG || name == "." || name == "..") continue;
      std::string path = std::format("{}/{}", place, name);
      std::error_code ignored;
      const fs::file_type type = fs::symlink_status(path, ignored).type();
      if (type == fs::file_type::symlink || type == fs::file_type::directory)
        (type == fs::file_type::symlink ? links : unread).push_back(std::move(path));
    }
  }
  return links;
}

Strings link_targets(const std::string& path) {
  std::error_code ignored;
  Strings places{fs::canonical(path, ignored)};
  std::set<std::string> seen{places.front()};
  for (size_t next = 0; next < places.size(); ++next) {
    const std::string place = places[next];
    for (const auto& link : links_in(place)) {
      if (!fs::is_regular_file(link, ignored) && !is_folder(link)) continue;
      const std::string target = fs::canonical(link, ignored);
      const bool is_outside =
          !is_inside(target, place) && !is_inside(target, places.front()) && !is_inside(place, target);
      if (is_outside && seen.insert(target).second) places.push_back(target);
    }
  }
  places.erase(places.begin());
  return places;
}

void flush_to_disk(const std::string& path) {
  Flusher flusher;
  Walk(path, {}, [&](const std::string& whole, std::string_view /*name*/, const struct stat* status) {
    flusher.add(whole, status);
  }).run();
  flusher.finish(path);
}

}  // namespace cogway::storage
