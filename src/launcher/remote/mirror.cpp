#include "launcher/remote/mirror.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "base/error.hpp"
#include "launcher/remote/tools.hpp"
#include "storage/rclone.hpp"

namespace cogway::launcher {
namespace {

// A file that has been still for this long is taken to be whole.
constexpr Millis kSettlingTime = 2000;
constexpr Millis kLogInterval = 30'000;
constexpr int64_t kLargestPointer = int64_t{64} << 10;
constexpr size_t kMostPointers = 16;
// With its rank, the file in which a node lists the checkpoint's files once they have all arrived.
constexpr std::string_view kListPrefix = ".cogway-whole-";

// These never keep still, and any part of one is of use.
bool is_log(const std::string& path) {
  const auto has_ending = [&](const char* ending) { return path.ends_with(ending); };
  return contains(path, "tfevents") ||
         std::ranges::any_of(std::array{".log", ".out", ".txt", ".csv", ".jsonl"}, has_ending);
}

}  // namespace

MirrorKeeper::Files MirrorKeeper::list() const {
  Files files;
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(mirror_.folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    struct stat status{};
    const std::string path = entry->path();
    if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && !contains(path, "\n"))
      files[path.substr(mirror_.folder.size() + 1)] = {
          status.st_size, status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
  }
  // A part of the list would pass for deletions.
  if (failure) bad_environment("cannot list {}: {}", mirror_.folder, failure.message());
  return files;
}

void MirrorKeeper::fetch() {
  make_folders(mirror_.folder);
  if (mirror_.may_have_content) log_.say("downloading " + mirror_.uri);
  if (mirror_.may_have_content || (order_.tries_mirrors && can_provide_rclone(order_)))
    run("read", storage::transfer_command("copy", mirror_.remote, mirror_.folder));
  if (mirror_.is_checkpoint) drop_unlisted();
  seen_ = sent_ = list();
}

// What an interrupted upload left would pass for the latest checkpoint.
void MirrorKeeper::drop_unlisted() {
  std::set<std::string> whole;
  for (const auto& name : list_folder(mirror_.folder)) {
    for (auto& path :
         name.starts_with(kListPrefix) ? split(read_file(mirror_.folder + "/" + name), '\n') : Strings())
      whole.insert(std::move(path));
  }
  for (const auto& entry : list()) {
    if (whole.contains(entry.first)) continue;
    // With the folders that this empties.
    for (std::string path = mirror_.folder + "/" + entry.first;
         path != mirror_.folder && std::remove(path.c_str()) == 0;)
      path = parent_of(path);
  }
}

Millis MirrorKeeper::send(bool is_last) {
  const Millis started = now();
  const Files before = std::exchange(seen_, list());
  const Millis listing_time = now() - started;
  const bool are_logs_due = started - logs_sent_at_ >= kLogInterval;
  if (are_logs_due) logs_sent_at_ = started;
  Files changed;
  for (const auto& [path, file] : seen_) {
    // Whatever was finished before a file that has settled has settled too.
    const bool is_due =
        is_last || file.changed / 1'000'000 <= started - kSettlingTime || (are_logs_due && is_log(path));
    if (is_due && (!sent_.contains(path) || sent_.at(path) != file)) changed[path] = file;
  }
  if (!changed.empty()) upload(changed);
  // One that was gone at the last look too can only count on files that have been uploaded by now.
  Strings gone = keys_of(sent_);
  std::erase_if(gone, [&](const std::string& path) {
    return seen_.contains(path) || (!is_last && before.contains(path));
  });
  if (!gone.empty()) run_on(gone, {"rclone", "delete", "--", mirror_.remote}, {});
  for (const auto& path : gone) sent_.erase(path);
  return listing_time;
}

void MirrorKeeper::upload(const Files& changed) {
  Strings by_age = keys_of(changed);
  std::ranges::stable_sort(by_age, {}, [&](const std::string& path) { return changed.at(path).changed; });
  // The newest small files go last, as they are now: by then they may name something newer.
  const std::string copies = order_.work_folder + "/copies";
  remove_tree(copies);
  make_folders(copies);
  Strings data;
  Strings last;
  for (auto path = by_age.rbegin(); path != by_age.rend(); ++path) {
    const File& file = changed.at(*path);
    const bool is_pointer = file.size <= kLargestPointer && last.size() < kMostPointers;
    const bool is_growing = is_log(*path) && file.changed / 1'000'000 > now() - kLogInterval;
    (is_pointer || is_growing ? last : data).push_back(*path);
    if (!is_pointer && !is_growing) continue;
    make_folders(parent_of(copies + "/" + *path));
    clone_tree(fs::canonical(mirror_.folder + "/" + *path), copies + "/" + *path);
  }
  if (!data.empty())
    run_on(data, storage::transfer_command("copy", mirror_.folder, mirror_.remote), {"--no-check-dest"});

  Files all = changed;
  all.insert(sent_.begin(), sent_.end());
  if (mirror_.is_checkpoint) {
    const std::string name = std::format("{}{}", kListPrefix, order_.rank);
    write_file(copies + "/" + last.emplace_back(name), join(keys_of(all), "\n"));
    fs::last_write_time(copies + "/" + name, fs::file_time_type::clock::now() - std::chrono::years(20));
  }
  if (!last.empty())
    run_on(last, storage::transfer_command("copy", copies, mirror_.remote),
           {"--no-check-dest", "--transfers=1", "--check-first", "--order-by=modtime,ascending"});
  sent_ = std::move(all);
}

void MirrorKeeper::run_on(const Strings& paths, Strings command, Strings options) {
  const std::string list = order_.work_folder + "/mirrored";
  write_file(list, join(paths, "\n"));
  options.push_back("--files-from-raw=" + list);
  command.insert(std::ranges::find(command, "--"), options.begin(), options.end());
  run("write to", command);
}

void MirrorKeeper::run(std::string_view action, const Strings& command) {
  provide_rclone(order_);
  const Finished done = run_program(command, order_.request.tool_environment);
  if (done.status != 0)
    bad_environment("its node cannot {} {}: {}", action, mirror_.uri, storage::cause_in(done.errors));
}

}  // namespace cogway::launcher
