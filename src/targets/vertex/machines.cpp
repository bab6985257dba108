#include "targets/vertex/machines.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/vertex/machine_types.hpp"

namespace cogway::targets::vertex {
namespace {

struct Series {
  std::string gpu;
  std::string accelerator;
  std::vector<int> counts;  // That can be attached; none if the type fixes it.
  Strings types;            // Smallest first.
};

Strings sized(std::initializer_list<const char*> patterns, std::initializer_list<int> sizes) {
  Strings types;
  for (const int size : sizes) {
    for (const char* pattern : patterns) types.push_back(std::vformat(pattern, std::make_format_args(size)));
  }
  return types;
}

std::vector<Series> all_series() {
  const Strings n1 = sized({"n1-standard-{}", "n1-highmem-{}"}, {4, 8, 16, 32, 64, 96});
  return {{"", "", {}, sized({"e2-standard-{}", "e2-highmem-{}"}, {4, 8, 16})},
          {"", "", {}, sized({"n2-standard-{}", "n2-highmem-{}"}, {32, 48, 64, 80})},
          {"", "", {}, sized({"m1-ultramem-{}"}, {40, 80, 160})},
          {"T4", "NVIDIA_TESLA_T4", {1, 2, 4}, n1},
          {"P4", "NVIDIA_TESLA_P4", {1, 2, 4}, n1},
          {"P100", "NVIDIA_TESLA_P100", {1, 2, 4}, n1},
          {"L4", "NVIDIA_L4", {}, sized({"g2-standard-{}"}, {4, 8, 12, 16, 32, 24, 48, 96})},
          {"V100", "NVIDIA_TESLA_V100", {1, 2, 4, 8}, n1},
          {"A100-40GB", "NVIDIA_TESLA_A100", {}, sized({"a2-highgpu-{}g"}, {1, 2, 4, 8})},
          {"A100-40GB", "NVIDIA_TESLA_A100", {}, {"a2-megagpu-16g"}},
          {"A100-80GB", "NVIDIA_A100_80GB", {}, sized({"a2-ultragpu-{}g"}, {1, 2, 4, 8})},
          {"H100-80GB", "NVIDIA_H100_80GB", {}, sized({"a3-highgpu-{}g"}, {1, 2, 4, 8})},
          {"H200-141GB", "NVIDIA_H200_141GB", {}, {"a3-ultragpu-8g"}},
          {"B200", "NVIDIA_B200", {}, {"a4-highgpu-8g"}}};
}

}  // namespace

Json machine_for(const plan::Resources& request) {
  const plan::GpuRequest& gpus = request.gpus;
  for (const auto& [gpu, accelerator, counts, types] : all_series()) {
    if (gpu.empty() != (gpus.count == 0) ||
        (gpus.count > 0 && !plan::gpu_model_named(gpu).satisfies(gpus.model)))
      continue;
    const auto attachable = std::ranges::lower_bound(counts, gpus.count);
    for (const auto& type : types) {
      const plan::Resources has = formats::vertex::machine_named(type).value();
      const int count = attachable != counts.end() ? *attachable : has.gpus.count;
      if (has.millicpus < request.millicpus || has.memory < request.memory || count < gpus.count) continue;
      if (count == 0) return {{"machineType", type}};
      return {{"machineType", type}, {"acceleratorType", accelerator}, {"acceleratorCount", count}};
    }
  }
  bad_environment(
      "Vertex AI has no machine type that Cogway knows with {}. Ask for less, or give the target a "
      "machine_type",
      request.describe());
}

}  // namespace cogway::targets::vertex
