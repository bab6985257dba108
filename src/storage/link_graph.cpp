#include "storage/link_graph.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "storage/content.hpp"

namespace cogway::storage {
namespace {

constexpr size_t kMaxSymlinkCount = 40;  // As in the kernel.

}  // namespace

Strings trace_path(const std::string& path) {
  Strings traced;
  Strings remaining = split(path, '/');
  std::ranges::reverse(remaining);
  fs::path current = "/";
  while (!remaining.empty() && traced.size() < kMaxSymlinkCount) {
    const std::string name = std::move(remaining.back());
    remaining.pop_back();
    if (name == ".") continue;
    current = name == ".." ? current.parent_path() : current / name;
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(current, is_no_link);
    if (is_no_link) continue;
    traced.push_back(current);
    current = target.is_absolute() ? "/" : current.parent_path();
    const Strings names = split(target.string(), '/');
    remaining.insert(remaining.end(), names.rbegin(), names.rend());
  }
  traced.push_back(current);
  return traced;
}

const Strings& LinkGraph::get_targets(const std::string& real_path) {
  const auto [entry, is_new] = targets_.try_emplace(real_path);
  std::error_code missing;
  if (!is_new || is_inside(state_directory_, real_path) ||
      !fs::is_directory(fs::symlink_status(real_path, missing)))
    return entry->second;
  std::set<std::string> targets;
  for (const auto& link : links_in(real_path)) {
    for (auto& target : trace_path(link)) {
      if (!is_inside(target, real_path)) targets.insert(std::move(target));
    }
  }
  return entry->second = {targets.begin(), targets.end()};
}

void LinkGraph::add_reachable(const std::string& path, std::set<std::string>& reachable) {
  Strings& trace = traces_[path];
  if (trace.empty()) trace = trace_path(path);
  for (Strings pending = trace; !pending.empty();) {
    const auto [entry, is_new] = reachable.insert(std::move(pending.back()));
    pending.pop_back();
    if (is_new) pending.append_range(get_targets(*entry));
  }
}

}  // namespace cogway::storage
