#pragma once

#include "formats/kfp/executor.hpp"

namespace cogway::formats::kfp {

struct PodSettings {
  Json pod;  // As plan/pod.hpp describes it.
  // Settings given by parameter. Each task gets them as further inputs, from these specifications.
  NamedNodes inputs;
};

// One executor's kfp-kubernetes settings.
PodSettings read_pod_settings(const Node& settings);

}  // namespace cogway::formats::kfp
