#pragma once

#include "targets/local/draft.hpp"

namespace cogway::targets::local {

// What one process sees of the file system, on the host or in a container.
class View {
 public:
  View(Draft& draft, launcher::Process& process, bool is_container)
      : draft_(draft), process_(process), is_container_(is_container) {}

  // What "~" stands for in a target. On the host, it is a directory of the attempt's own.
  void set_home(std::string home) { home_ = std::move(home); }

  // From here on, what the process writes to a copy or a cover is in `directory`, and outlives the attempt.
  void retain_writes_in(std::string directory) { retained_directory_ = std::move(directory); }
  // Where writes to `target` are retained.
  std::string get_retained_path(const std::string& target) const;

  void mount(const std::string& source, const std::string& target, bool is_read_only = false);
  // A folder of Cogway's: after a container, what is in it is the user's.
  void mount_owned(const std::string& source, const std::string& target);
  // A directory of the attempt's own, in which later copies are put directly.
  void mount_private(const std::string& source, const std::string& target);
  // Returns the new, empty folder that it mounts.
  std::string mount_empty(const std::string& target);
  // A folder that is made if need be, and that the process sees and writes under its own name.
  void add_writable(const std::string& folder);

  // These put something at `target` that the process may change for itself only.
  void cover(const std::string& source, const std::string& target, bool is_folder);
  void copy(const std::string& source, const std::string& target, bool keeps_links);
  void write(const std::string& target, std::string content);
  // Whether a cover would take changes, rather than be read-only or a copy.
  bool can_cover(const std::string& source, bool is_folder);

  const Strings& owned_folders() const { return owned_folders_; }

 private:
  std::string expanded(const std::string& target) const;
  // Where on this machine to put something for the process to find it at `target`.
  std::string place_for(const std::string& target);

  Draft& draft_;
  launcher::Process& process_;
  bool is_container_;
  std::string home_;
  std::string retained_directory_;
  Strings retained_overlays_;
  std::set<std::string> private_sources_;
  Strings owned_folders_;
};

}  // namespace cogway::targets::local
