#include "runner/workspace.hpp"

#include <algorithm>

#include "storage/link_graph.hpp"
#include "store/retention.hpp"

namespace cogway::runner {

bool is_workspace_referenced(StateStore& state, const store::Run& run) {
  if (!exists(state.home.workspace(run.id))) return false;
  const std::string workspace = fs::canonical(state.home.workspace(run.id));
  storage::LinkGraph links(state.home.root());
  std::set<std::string> paths;
  for (const auto& uri : store::list_output_and_model_uris(state.database, run.number)) {
    if (uri.starts_with('/')) links.add_reachable(uri, paths);
  }
  return std::ranges::any_of(paths, [&](const std::string& path) { return is_inside(path, workspace); });
}

}  // namespace cogway::runner
