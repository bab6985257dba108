#include "targets/local/view.hpp"

#include <algorithm>

#include "launcher/guard.hpp"

namespace cogway::targets::local {

std::string View::expanded(const std::string& target) const {
  return target.starts_with('~') ? home_ + target.substr(1) : target;
}

std::string View::get_retained_path(const std::string& target) const {
  const std::string path = expanded(target);
  // A mount within an overlay must stay out of that overlay's upper directory.
  const auto depth = std::ranges::count_if(
      retained_overlays_, [&](const std::string& overlay) { return is_inside(path, overlay); });
  return retained_directory_ + (depth == 0 ? "" : std::format("/nested-{}", depth)) +
         (is_inside(path, home_) ? "/home" + path.substr(home_.size()) : "/mounts" + path);
}

void View::mount(const std::string& source, const std::string& target, bool is_read_only) {
  const std::string path = expanded(target);
  // Container engines refuse two mounts in one place.
  std::erase_if(process_.mounts, [&](const launcher::Mount& other) { return other.target == path; });
  process_.mounts.push_back({source, path, is_read_only});
}

void View::mount_owned(const std::string& source, const std::string& target) {
  mount(source, target);
  owned_folders_.push_back(expanded(target));
}

void View::mount_private(const std::string& source, const std::string& target) {
  private_sources_.insert(source);
  mount_owned(source, target);
}

std::string View::mount_empty(const std::string& target) {
  std::string folder = draft_.new_folder("private");
  mount_private(folder, target);
  return folder;
}

void View::add_writable(const std::string& folder) {
  draft_.request.staging.folders.push_back(folder);
  process_.guard.writable.push_back(folder);
  if (is_container_) mount_owned(folder, folder);
}

bool View::can_cover(const std::string& source, bool is_folder) {
  if (draft_.settings.copy_inputs) return false;
  return is_container_ ? is_folder && draft_.containers.can_cover(source, draft_.scratch.home)
                       : draft_.can_guard();
}

void View::cover(const std::string& source, const std::string& target, bool is_folder) {
  if (source != target && (draft_.settings.copy_inputs || (!is_container_ && !draft_.can_guard()))) {
    copy(source, target, false);
    return;
  }
  launcher::Guard& guard = process_.guard;
  if (guard.covers.empty()) guard.changes_folder = draft_.new_path("guard");
  Strings& folders = draft_.request.staging.folders;
  std::string changes = changes_of(guard, guard.covers.size());
  if (!retained_directory_.empty()) {
    // The overlay of a single file is that of its directory.
    changes = draft_.request.staging.links[changes] =
        get_retained_path(target) + (is_folder ? "" : ".changes");
    retained_overlays_.push_back(expanded(target));
  }
  folders.insert(folders.end(), {changes, work_folder_of(guard, guard.covers.size())});
  // The host has no such path yet, so the overlay is made aside and then mounted there.
  const bool is_aside = !is_container_ && source != target;
  guard.covers.push_back({source, is_aside ? draft_.new_path("view") : expanded(target), is_folder});
  if (is_aside) mount(guard.covers.back().view, target);
}

std::string View::place_for(const std::string& target) {
  std::string path = expanded(target);
  // A file that is itself a mount point could not be renamed or replaced, so it is better put in place.
  const launcher::Mount* outer = launcher::innermost_mount(process_.mounts, path);
  if (outer != nullptr && private_sources_.contains(outer->source))
    return outer->source + path.substr(outer->target.size());
  if (!is_container_ && is_inside(path, home_) && (outer == nullptr || is_inside(home_, outer->target)))
    return path;
  std::string place = retained_directory_.empty() ? draft_.new_path("copy") : get_retained_path(target);
  mount_private(place, path);
  return place;
}

void View::copy(const std::string& source, const std::string& target, bool keeps_links) {
  std::string place = place_for(target);
  draft_.request.staging.copies.push_back({source, std::move(place), keeps_links});
}

void View::write(const std::string& target, std::string content) {
  const std::string place = place_for(target);
  draft_.request.staging.files[place] = std::move(content);
}

}  // namespace cogway::targets::local
