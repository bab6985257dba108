#pragma once

#include <set>

#include "launcher/request.hpp"
#include "observation/monitor.hpp"

namespace cogway::launcher {

// Finds out what one attempt read and wrote. This process observes those on the host, and each container's
// init its own. Where that fails, the paths that the step names stand in.
class AttemptObserver {
 public:
  // Begins observing. The attempt must be staged.
  explicit AttemptObserver(const Request& request);

  // The monitor through which host processes must start. Null if they are not observed.
  observation::Monitor* get_monitor() const { return monitor_; }
  // Whether the attempt must not share a warm interpreter, which is observed if that is possible at all.
  bool needs_cold_start() const { return must_run_unobserved_; }
  // What goes before the other fields for the init of `process`, a container.
  std::string make_container_fields(const Process& process) const;

  // Once all processes have ended. If the attempt has not succeeded, its list is kept for the next one.
  observation::AccessList finish(bool has_succeeded);

 private:
  std::string get_report_path(size_t process_index) const;
  std::vector<observation::MappedPath> map_named_paths() const;
  void add_named_paths(observation::AccessList& list) const;

  const Request& request_;
  const Observation& settings_ = request_.observation;
  std::optional<observation::AccessList> previous_list_;
  observation::Monitor* monitor_ = nullptr;
  bool must_run_unobserved_ = false;
  bool has_unrecorded_checkpoint_ = false;
  std::set<std::string> initially_empty_paths_;
  int64_t start_time_ns_ = observation::get_file_clock_ns();
};

// Where the accesses of the attempts that wrote to `checkpoint_directory` are kept.
inline std::string get_checkpoint_accesses_path(const std::string& checkpoint_directory) {
  return checkpoint_directory + ".accesses";
}

}  // namespace cogway::launcher
