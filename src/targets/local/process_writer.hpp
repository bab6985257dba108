#pragma once

#include "targets/local/draft.hpp"

namespace cogway::targets::local {

// One process of an attempt: the step itself, or a member of its gang.
launcher::Process write_process(Draft& draft, const plan::Job& job, const Strings& gpus);

}  // namespace cogway::targets::local
