#pragma once

#include <map>
#include <string>

#include "store/home.hpp"

// What attempts wrote outside their outputs, kept until gc removes their run. Each process has a directory
// runs/RUN/files/STEP-ATTEMPT, with .RANK appended in a gang.
namespace cogway::store {

std::string get_retained_files_root(const Home& home, const std::string& run_id);

class RetainedFiles {
 public:
  RetainedFiles(const Home& home, const std::string& run_id);

  bool is_empty() const { return directories_.empty(); }
  Strings find(const std::string& attempt_id) const;

 private:
  std::map<std::string, Strings> directories_;  // By attempt id.
};

}  // namespace cogway::store
