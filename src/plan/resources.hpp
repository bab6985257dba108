#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cogway::plan {

struct GpuModel {
  std::string family;  // "A100"; empty for any.
  int gigabytes = 0;   // At least; 0 for any.

  // Whether a device of this model serves a request for `wanted`.
  bool satisfies(const GpuModel& wanted) const;
  std::string name() const;
};

// Knows Vertex's, GKE's, Kubernetes', SkyPilot's and nvidia-smi's names.
GpuModel gpu_model_named(std::string_view name);

struct GpuRequest {
  int count = 0;
  GpuModel model;
};

// "A100:8", or "A100" for one.
GpuRequest parse_gpu_request(std::string_view text);

// What a step is scheduled by. Zero means that it did not say.
struct Resources {
  int64_t millicpus = 0;
  int64_t memory = 0;
  GpuRequest gpus;
  // Enforced in containers only.
  int64_t millicpu_limit = 0;
  int64_t memory_limit = 0;

  // Adds a request that runs at the same time. Limits are each process's own.
  Resources& operator+=(const Resources& other);
  bool is_empty() const { return millicpus == 0 && memory == 0 && gpus.count == 0; }
  // "4 CPUs, 16.0 GB of memory, 2 A100 GPUs".
  std::string describe() const;
};

}  // namespace cogway::plan
