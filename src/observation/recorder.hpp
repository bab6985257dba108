#pragma once

#include <map>
#include <set>

#include "observation/fingerprints.hpp"
#include "observation/import_detector.hpp"
#include "observation/path_map.hpp"

namespace cogway::observation {

// What a system call is about to do with a path. Those from Update on are writes.
enum class Operation {
  Probe,
  Read,  // Lists it, if it is a directory.
  Execute,
  ReadLink,
  ChangeMode,
  HardLink,  // Gives it another name, by which it may be read.
  Update,    // Opens it for reading and writing.
  Write,     // Changes it without reading it, or creates a directory.
  Append,
  Replace,  // Truncates, removes or creates it.
  CreateExclusive,
  MoveAway,
  MoveHere,
};

// Builds the AccessList of one attempt. It notes each path's state before the first access, and compares
// that with the state at the end. Its memory is bounded: past a limit, whole directories stand for their
// files.
class Recorder {
 public:
  Recorder(const Scope& scope, bool is_inside_container);

  // `path` is absolute and normalized, and as `thread` sees it.
  void record(pid_t thread, Operation operation, const std::string& path);
  void record_link(const std::string& link, const std::string& target);
  void record_connection() { list_.may_use_buckets = true; }
  // Some accesses have been or will be missed.
  void mark_incomplete() { is_complete_ = false; }
  bool is_complete() const { return is_complete_; }

  AccessList finish();

 private:
  struct Entry {
    std::string local_path;
    std::string step_path;
    PathState initial_state;
    Strings initial_names;
    bool is_beside_input = false;
    bool is_read = false;  // While it had its initial content.
    bool is_opened = false;
    bool is_link_read = false;
    bool has_new_attributes = false;  // By the step's own calls.
    bool is_executed = false;
    bool is_written = false;
    bool is_replaced = false;
    bool is_only_appended = true;
    bool is_temporary = false;
    bool is_moved_here = false;
    bool is_listed = false;
    bool is_listed_by_import_only = true;
  };

  struct Tree {
    std::string local_path;
    bool is_written = false;
  };

  Entry* find_or_add_entry(const std::string& path, bool is_write);
  void apply_operation(Entry& entry, Operation operation);
  void mark_listed_by_step(const std::string& directory);
  void collapse_entries();
  void finish_entry(const std::string& path, const Entry& entry);
  void finish_listing(const std::string& path, const Entry& entry);
  void finish_tree(const std::string& path, const Tree& tree);
  void reject(std::string reason);

  Scope scope_;
  PathMap path_map_;
  ImportDetector import_detector_;
  Fingerprinter fingerprinter_{scope_.state_directory};
  int64_t start_time_ns_ = get_file_clock_ns();
  std::map<std::string, Entry, std::less<>> entries_;  // By stored path, as is the next.
  std::map<std::string, Tree, std::less<>> trees_;
  size_t name_count_ = 0;
  AccessList list_;
  bool is_complete_ = true;
};

}  // namespace cogway::observation
