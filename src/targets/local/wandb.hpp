#pragma once

#include "targets/local/view.hpp"

namespace cogway::targets::local {

// For a process that may use Weights & Biases: gives each wandb.init() a run id of its own, and keeps the
// files of its runs. Call it once the process has its variables.
void configure_wandb(Draft& draft, const plan::Job& job, const Footing& footing, View& view,
                     launcher::Process& process);

}  // namespace cogway::targets::local
