#include "storage/sibling_files.hpp"

#include <set>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "plan/artifact.hpp"

namespace cogway::storage {

std::string digest_sibling_files(const std::string& output_directory, const Json& outputs,
                                 const std::function<std::string(const std::string& path)>& compute_digest) {
  std::set<std::string> artifact_paths;
  for (const Json& value : outputs) {
    if (!plan::holds_artifacts(value)) continue;
    for (const Json& artifact : value) artifact_paths.insert(text_of(artifact["uri"]));
  }
  if (artifact_paths.empty()) return "";
  std::string digests;
  for (const auto& name : list_folder(output_directory)) {
    const std::string path = output_directory + "/" + name;
    // The names of parameter files and of the executor's output begin with a dot.
    if (!name.starts_with('.') && !artifact_paths.contains(path))
      digests += name + "/" + compute_digest(path);
  }
  return digests.empty() ? "" : hash_of(digests);
}

}  // namespace cogway::storage
