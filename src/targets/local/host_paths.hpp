#pragma once

#include "targets/local/view.hpp"

namespace cogway::targets::local {

// Gives a process on the host the paths that its image, or a machine of its own, would have had.
class HostPaths {
 public:
  HostPaths(Draft& draft, const plan::Job& job, const Footing& footing, View& view,
            launcher::Process& process)
      : draft_(draft), job_(job), footing_(footing), view_(view), process_(process) {}

  // Comes before the step's data, some of which goes into these folders.
  void add(const std::string& working_folder, const std::string& home);
  // Comes last.
  void wrap();

 private:
  void add_from_mapped_folder(const std::string& path);
  bool needs_own_tmp() const;
  void add_own_tmp();
  void add_host_names();

  Draft& draft_;
  const plan::Job& job_;
  const Footing& footing_;
  View& view_;
  launcher::Process& process_;
  std::string home_;
};

}  // namespace cogway::targets::local
