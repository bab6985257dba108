#pragma once

#include <functional>

#include "formats/baked_secrets.hpp"

namespace cogway::server {

// Keeps the values of a new run's secret markers in memory, for the process that will drive it.
using HoldSecrets = std::function<void(const std::string& run_id, const formats::BakedSecrets& secrets)>;

}  // namespace cogway::server
