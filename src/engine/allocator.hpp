#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/resources.hpp"

// Shares one machine's CPUs, memory and GPUs between steps.
namespace cogway::engine {

struct Gpu {
  std::string id;  // As CUDA_VISIBLE_DEVICES takes it.
  plan::GpuModel model;
};

struct Capacity {
  int64_t millicpus = 0;
  int64_t memory = 0;
  std::vector<Gpu> gpus;
  std::string why_no_gpus;  // Set if the search for them failed.

  std::string describe_gpus() const;
};

// Why the request could not be met even on the idle machine; empty if it could.
std::string shortfall(const Capacity& capacity, const plan::Resources& request);

// The nearest request that the machine can meet.
plan::Resources shrink_to(const Capacity& capacity, plan::Resources request);

// What is left of a machine. Give it what is held first, then the waiting requests, oldest first.
class Allocator {
 public:
  explicit Allocator(Capacity capacity) : free_(std::move(capacity)) {}

  void hold(const plan::Resources& request, const std::vector<std::string>& gpu_ids);

  struct Answer {
    std::vector<std::string> gpu_ids;
    std::string waits_for;  // Empty if the request is granted.
  };

  // A request that must wait still takes what is free of its share, so that later, smaller ones
  // cannot starve it.
  Answer ask(const plan::Resources& request);

 private:
  Capacity free_;
};

}  // namespace cogway::engine
