#include "targets/local/wandb.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "targets/local/task_files.hpp"
#include "targets/search_path.hpp"

namespace cogway::targets::local {
namespace {

constexpr char kWandbHook[] = {
#embed "../../../python/wandb_run_ids.py"
};

// The hook rules out a warm start, so it is only for steps that show a sign of W&B.
bool may_use_wandb(const plan::Job& job, const Footing& footing, const Environment& variables) {
  if (job.program().wants_own_machine || !footing.runtime.folder.empty()) return true;
  if (const auto* environment = footing.environment; environment != nullptr && !footing.runtime.runs_pip)
    return exists(
        std::format("{}/lib/python3.{}/site-packages/wandb", environment->folder, environment->minor));
  const auto is_user_setting = [](const auto& variable) {
    return variable.first.starts_with("WANDB_") && variable.first != "WANDB_RUN_ID" &&
           variable.first != "WANDB_RESUME";
  };
  return std::ranges::any_of(variables, is_user_setting) || job.program().mentions("wandb");
}

std::string install_wandb_hook(const store::Home& home) {
  const std::string_view source(kWandbHook, sizeof kWandbHook);
  const std::string directory = home.tools() + "/wandb-" + hash_of(source).substr(0, 16);
  if (!exists(directory + "/sitecustomize.py")) {
    make_folders(directory);
    publish_file(directory + "/sitecustomize.py", source);
  }
  return make_search_path_entry(directory);
}

}  // namespace

void configure_wandb(Draft& draft, const plan::Job& job, const Footing& footing, View& view,
                     launcher::Process& process) {
  Environment& variables = process.environment;
  if (!may_use_wandb(job, footing, variables)) return;
  const bool is_container = footing.runtime.is_container;
  if (variables["WANDB_RUN_ID"] == variables["COGWAY_STEP_ID"]) {
    const std::string hook = install_wandb_hook(draft.home);
    if (is_container) view.mount(hook, hook, true);
    if (footing.image != nullptr) variables.try_emplace("PYTHONPATH", footing.image->python_path);
    std::string& search_path = variables["PYTHONPATH"];
    search_path = search_path.empty() ? hook : hook + ":" + search_path;
    if (job.rank > 0) variables["COGWAY_WANDB_RANK"] = std::to_string(job.rank);
  }
  // W&B writes under the working directory and the home, and a SkyPilot task's are both kept.
  if (job.program().wants_own_machine) return;
  const std::string directory = stage_retained_directory(draft, job);
  view.add_writable(directory);
  if (footing.runtime.folder.empty()) variables.try_emplace("WANDB_DIR", directory);
  variables.try_emplace("WANDB_DATA_DIR", directory + "/wandb-data");  // Artifacts that await `wandb sync`.
}

}  // namespace cogway::targets::local
