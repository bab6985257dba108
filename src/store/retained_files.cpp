#include "store/retained_files.hpp"

namespace cogway::store {

std::string get_retained_files_root(const Home& home, const std::string& run_id) {
  return home.run(run_id) + "/files";
}

RetainedFiles::RetainedFiles(const Home& home, const std::string& run_id) {
  const std::string root = get_retained_files_root(home, run_id);
  for (const auto& name : list_folder(root)) {
    const std::string suffix = name.substr(name.rfind('-') + 1);
    directories_[suffix.substr(0, suffix.find('.'))].push_back(root + "/" + name);
  }
}

Strings RetainedFiles::find(const std::string& attempt_id) const {
  const auto found = directories_.find(attempt_id);
  return found == directories_.end() ? Strings() : found->second;
}

}  // namespace cogway::store
