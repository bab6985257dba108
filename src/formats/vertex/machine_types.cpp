#include "formats/vertex/machine_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace cogway::formats::vertex {
namespace {

constexpr int64_t kLargestSize = 1024;

// What each unit of the number that ends a type's name brings.
struct Family {
  std::string_view prefix;
  int cpus;
  double gigabytes;
  std::string_view gpu;
};

constexpr std::array<Family, 20> kFamilies{{
    {"n1-standard-", 1, 3.75, ""},
    {"n1-highmem-", 1, 6.5, ""},
    {"n1-highcpu-", 1, 0.9, ""},
    {"n2-standard-", 1, 4, ""},
    {"n2-highmem-", 1, 8, ""},
    {"n2-highcpu-", 1, 1, ""},
    {"e2-standard-", 1, 4, ""},
    {"e2-highmem-", 1, 8, ""},
    {"e2-highcpu-", 1, 1, ""},
    {"c2-standard-", 1, 4, ""},
    {"g2-standard-", 1, 4, "L4"},
    {"m1-ultramem-", 1, 24, ""},
    {"a2-highgpu-", 12, 85, "A100"},
    {"a2-megagpu-", 6, 85, "A100"},
    {"a2-ultragpu-", 12, 170, "A100-80GB"},
    {"a3-highgpu-", 26, 234, "H100"},
    {"a3-megagpu-", 26, 234, "H100"},
    {"a3-edgegpu-", 26, 234, "H100"},
    {"a3-ultragpu-", 28, 369, "H200"},
    {"a4-highgpu-", 28, 496, "B200"},
}};

}  // namespace

std::optional<plan::Resources> machine_named(std::string_view type) {
  const auto* family =
      std::ranges::find_if(kFamilies, [&](const Family& known) { return consume(type, known.prefix); });
  const bool counts_gpus = type.ends_with('g');
  const int64_t size = parse_integer(type.substr(0, type.size() - (counts_gpus ? 1 : 0))).value_or(0);
  if (family == kFamilies.end() || size < 1 || size > kLargestSize) return std::nullopt;
  plan::Resources machine{.millicpus = size * family->cpus * 1000,
                          .memory = std::llround(static_cast<double>(size) * family->gigabytes * 1e9)};
  if (!family->gpu.empty()) {
    const int64_t l4_count = size % 24 == 0 ? size / 12 : 1;
    machine.gpus = {static_cast<int>(counts_gpus ? size : l4_count), plan::gpu_model_named(family->gpu)};
  }
  return machine;
}

std::string accelerator_named(const Node& type) {
  // By the API's numbers.
  constexpr std::array kAccelerators{"",           "K80",    "P100",           "V100",      "P4",
                                     "T4",         "TPU_V2", "TPU_V3",         "A100",      "A100_80GB",
                                     "TPU_V4_POD", "L4",     "TPU_V5_LITEPOD", "H100_80GB", "H100_80GB",
                                     "H200_141GB", "B200"};
  const auto number = parse_integer(type.spelling());
  if (!number) return type.spelling();
  if (static_cast<size_t>(*number) >= kAccelerators.size())
    type.fail("there is no acceleratorType {}. Give its name", *number);
  return kAccelerators.at(static_cast<size_t>(*number));
}

}  // namespace cogway::formats::vertex
