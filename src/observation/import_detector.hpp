#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <unordered_map>

namespace cogway::observation {

// Python lists each directory that it imports from. Were that an ordinary listing, any new file beside a
// script would invalidate its step. This tells those listings apart by the calls around them:
//   - an import probes the directory three times in a row, then lists it, once for each process;
//   - importlib.metadata probes it once, lists it, and probes the next directory of sys.path.
class ImportDetector {
 public:
  // These return a directory whose earlier listing has turned out not to be Python's, or else "".
  std::string record_probe(pid_t thread, const std::string& path);
  std::string record_other_call(pid_t thread);
  // Returns whether the listing may be Python's.
  bool record_listing(pid_t thread, const std::string& directory);

  // Notes that Python source was accessed at `path`.
  void record_module(const std::string& path);
  // Whether modules were loaded from `directory`, and no listing of it is still undecided.
  bool is_confirmed(const std::string& directory, bool is_working_directory) const;

 private:
  struct ThreadState {
    std::string probed_path;
    int probe_count = 0;
    std::string undecided_directory;
    std::set<std::string> listed_directories;
  };

  ThreadState& get_state(pid_t thread);

  std::unordered_map<pid_t, ThreadState> threads_;
  std::set<std::string> import_directories_;
  std::set<std::string> module_directories_;
  std::set<std::string> undecided_directories_;  // Of threads that have been forgotten.
};

}  // namespace cogway::observation
