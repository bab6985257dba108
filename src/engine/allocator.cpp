#include "engine/allocator.hpp"

#include <algorithm>
#include <map>

#include "base/format.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace cogway::engine {
namespace {

using plan::Resources;

int matching_gpus(const Capacity& capacity, const plan::GpuModel& wanted) {
  return static_cast<int>(
      std::ranges::count_if(capacity.gpus, [&](const Gpu& gpu) { return gpu.model.satisfies(wanted); }));
}

// The parts of the request that exceed the capacity.
Resources excess(const Capacity& capacity, const Resources& request) {
  Resources over;
  if (request.millicpus > capacity.millicpus) over.millicpus = request.millicpus;
  if (request.memory > capacity.memory) over.memory = request.memory;
  if (request.gpus.count > matching_gpus(capacity, request.gpus.model)) over.gpus = request.gpus;
  return over;
}

// The smallest that suit, which leaves the large ones to steps that need them. In the machine's order.
Strings smallest_gpus(const Capacity& capacity, const plan::GpuRequest& request) {
  std::vector<const Gpu*> chosen;
  for (const auto& gpu : capacity.gpus) {
    if (gpu.model.satisfies(request.model)) chosen.push_back(&gpu);
  }
  std::ranges::stable_sort(chosen, {}, [](const Gpu* gpu) { return gpu->model.gigabytes; });
  chosen.resize(std::min(chosen.size(), static_cast<size_t>(request.count)));
  std::ranges::sort(chosen);
  Strings ids;
  for (const Gpu* gpu : chosen) ids.push_back(gpu->id);
  return ids;
}

}  // namespace

std::string Capacity::describe_gpus() const {
  if (!why_no_gpus.empty()) return std::format("no GPU ({})", why_no_gpus);
  std::map<std::string, size_t> counts;
  for (const auto& gpu : gpus) ++counts[gpu.model.name()];
  Strings parts;
  for (const auto& [model, count] : counts) parts.push_back(counted(count, trim(model + " GPU")));
  return parts.empty() ? "no GPU" : join(parts, " and ");
}

std::string shortfall(const Capacity& capacity, const Resources& request) {
  const Resources over = excess(capacity, request);
  if (over.is_empty()) return "";
  Strings has;
  if (over.millicpus > 0) has.push_back(Resources{.millicpus = capacity.millicpus}.describe());
  if (over.memory > 0) has.push_back(Resources{.memory = capacity.memory}.describe());
  if (over.gpus.count > 0) has.push_back(capacity.describe_gpus());
  return std::format("it asks for {}, but this machine has {}", over.describe(), join(has, ", "));
}

Resources shrink_to(const Capacity& capacity, Resources request) {
  request.millicpus = std::min(request.millicpus, capacity.millicpus);
  request.memory = std::min(request.memory, capacity.memory);
  if (matching_gpus(capacity, request.gpus.model) == 0) request.gpus.model = {};
  request.gpus.count = std::min(request.gpus.count, matching_gpus(capacity, request.gpus.model));
  return request;
}

void Allocator::hold(const Resources& request, const std::vector<std::string>& gpu_ids) {
  free_.millicpus = std::max<int64_t>(0, free_.millicpus - request.millicpus);
  free_.memory = std::max<int64_t>(0, free_.memory - request.memory);
  std::erase_if(free_.gpus,
                [&](const Gpu& gpu) { return std::ranges::find(gpu_ids, gpu.id) != gpu_ids.end(); });
}

Allocator::Answer Allocator::ask(const Resources& request) {
  Answer answer{.waits_for = excess(free_, request).describe()};
  answer.gpu_ids = smallest_gpus(free_, request.gpus);
  hold(request, answer.gpu_ids);
  if (!answer.waits_for.empty()) answer.gpu_ids.clear();
  return answer;
}

}  // namespace cogway::engine
