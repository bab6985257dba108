#include "launcher/tensorboard.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/format.hpp"
#include "base/json.hpp"

namespace cogway::launcher {
namespace {

// File times come from a clock that lags by up to a tick.
constexpr Millis kClockTick = 10;
// TensorFlow gives a file's beginning in whole seconds.
constexpr Millis kBeginningSlack = 1000;

bool names_a_split(std::string_view name) {
  constexpr std::array<std::string_view, 6> kSplits{"train", "validation", "valid", "val", "eval", "test"};
  return std::ranges::count(kSplits, name) > 0;
}

}  // namespace

bool Tensorboard::search(Millis patience) {
  if (unsearched_.empty()) unsearched_.assign(folders_.begin(), folders_.end());
  for (const Millis deadline = now() + patience; !unsearched_.empty() && now() < deadline;) {
    const fs::path folder = std::move(unsearched_.front());
    unsearched_.pop_front();
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (name.starts_with('.') || name == "site-packages") continue;
      std::error_code ignored;
      const bool is_subfolder = entry->d_type == DT_UNKNOWN
                                    ? fs::is_directory(fs::symlink_status(folder / name, ignored))
                                    : entry->d_type == DT_DIR;
      if (is_subfolder) {
        unsearched_.push_back(folder / name);
      } else if (contains(name, "tfevents")) {
        consider(folder / name);
      }
    }
  }
  return unsearched_.empty();
}

void Tensorboard::consider(const fs::path& path) {
  if (paths_.contains(path)) return;
  EventFile file(path);
  const auto beginning = file.beginning();
  struct stat status{};
  if (!beginning || stat(path.c_str(), &status) != 0) return;
  paths_.insert(path);
  // An earlier attempt has had its own read, and one that came with an input is not this step's at all.
  const Millis changed = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000;
  if (changed + kClockTick < started_ || *beginning * 1000 < static_cast<double>(started_ - kBeginningSlack))
    return;
  if (identities_.emplace(path.filename(), *beginning).second)
    sources_.push_back({std::move(file), path.parent_path()});
}

// Most folders are named after the time, which would keep attempts and runs from sharing a curve.
std::string Tensorboard::name_for(const std::string& folder, std::string_view tag) {
  std::string name(tag);
  for (fs::path rest = folder; rest.has_filename(); rest = rest.parent_path()) {
    const bool needs_split = name == tag && names_a_split(rest.filename().native());
    if (!needs_split && folders_by_name_.try_emplace(name, folder).first->second == folder) break;
    name.insert(0, rest.filename().native() + "/");
  }
  return dump(Mask(secrets_).pass(name, true));
}

bool Tensorboard::read(std::string& lines) {
  bool has_more = false;
  for (Source& source : sources_) {
    has_more |= source.file.read([&](const Scalar& scalar) {
      auto known = source.names.find(scalar.tag);
      if (known == source.names.end())
        known = source.names.emplace(scalar.tag, name_for(source.folder, scalar.tag)).first;
      lines += std::format("{{\"step\":{},{}:{}}}\n", scalar.step, known->second, scalar.value);
    });
  }
  return has_more;
}

}  // namespace cogway::launcher
