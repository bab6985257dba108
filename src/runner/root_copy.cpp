#include "runner/root_copy.hpp"

#include "base/hash.hpp"

namespace cogway::runner {

void copy_outputs_to_root(store::Step& step, const std::string& source_run_id, const std::string& root,
                          Context& context) {
  if (is_inside(step.folder, root) || !exists(step.folder)) return;
  Json outputs = store::stored_json(step.outputs);
  std::vector<Json*> artifacts;
  for (Json& value : outputs) {
    if (!plan::holds_artifacts(value)) continue;
    for (Json& artifact : value) {
      if (is_inside(text_of(artifact["uri"]), step.folder)) artifacts.push_back(&artifact);
    }
  }
  if (artifacts.empty()) return;

  const std::string destination =
      std::format("{}/{}/{}", root, source_run_id, fs::path(step.folder).filename().string());
  std::string directory = destination;
  if (context.digests.of(destination) != context.digests.of(step.folder)) {
    // Whatever is there may be the user's edit of an earlier copy.
    if (exists(destination))
      directory = std::format("{}/{}/{}", root, context.run.id, fs::path(step.folder).filename().string());
    context.database.commit();
    const std::string partial = directory + ".partial-" + random_hex(8);
    make_folders(parent_of(partial));
    copy_tree(step.folder, partial);
    storage::flush_to_disk(partial);
    // Another run may have made the same copy meanwhile.
    if (rename(partial.c_str(), directory.c_str()) != 0) remove_tree(partial);
  }
  for (Json* artifact : artifacts) {
    const std::string path = directory + text_of((*artifact)["uri"]).substr(step.folder.size());
    (*artifact)["uri"] = path;
    (*artifact)["signature"] = context.digests.signature_of(path);
  }
  step.folder = directory;
  step.outputs = dump(outputs);
}

}  // namespace cogway::runner
