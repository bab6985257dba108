#pragma once

#include "targets/local/draft.hpp"

namespace cogway::targets::local {

launcher::Request write_request(const Situation& situation);

}  // namespace cogway::targets::local
