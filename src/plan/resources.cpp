#include "plan/resources.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace cogway::plan {
namespace {

constexpr int kMostGpus = 100000;

constexpr std::array<std::string_view, 21> kFamilies{"K80", "M60",  "P4",   "P40",  "P100", "V100",  "T4",
                                                     "A2",  "A10",  "A10G", "A30",  "A40",  "A100",  "L4",
                                                     "L40", "L40S", "H100", "H200", "B200", "GB200", "GH200"};
constexpr std::array<std::string_view, 7> kFillers{"NVIDIA", "TESLA", "GEFORCE",   "QUADRO",
                                                   "COM",    "GPU",   "GENERATION"};

Strings words_of(std::string_view name) {
  std::string upper(name);
  for (char& c : upper) {
    const auto byte = static_cast<unsigned char>(c);
    c = std::isalnum(byte) != 0 ? static_cast<char>(std::toupper(byte)) : ' ';
  }
  return split(upper, ' ');
}

}  // namespace

bool GpuModel::satisfies(const GpuModel& wanted) const {
  return (wanted.family.empty() || wanted.family == family) &&
         (gigabytes == 0 || gigabytes >= wanted.gigabytes);
}

std::string GpuModel::name() const {
  if (gigabytes == 0) return family;
  return std::format("{}{}{}GB", family, family.empty() ? "" : "-", gigabytes);
}

GpuModel gpu_model_named(std::string_view name) {
  GpuModel model;
  std::string other_words;
  for (const auto& word : words_of(name)) {
    const auto size = word.ends_with("GB") ? parse_integer(word.substr(0, word.size() - 2)) : std::nullopt;
    if (size && *size < 10000) {
      model.gigabytes = static_cast<int>(*size);
    } else if (std::ranges::find(kFamilies, word) != kFamilies.end()) {
      model.family = word;
    } else if (std::ranges::find(kFillers, word) == kFillers.end()) {
      other_words += word;
    }
  }
  if (model.family.empty()) model.family = other_words;
  return model;
}

GpuRequest parse_gpu_request(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto count = colon == std::string_view::npos ? 1 : parse_integer(trim(text.substr(colon + 1)));
  if (!count || *count < 0 || *count > kMostGpus) {
    bad_input("'{}' is not a GPU request. Give a model and a count, such as A100:8", excerpt(text));
  }
  return {static_cast<int>(*count), gpu_model_named(text.substr(0, colon))};
}

Resources& Resources::operator+=(const Resources& other) {
  millicpus += other.millicpus;
  memory += other.memory;
  if (gpus.count == 0) gpus.model = other.gpus.model;
  gpus.count += other.gpus.count;
  return *this;
}

std::string Resources::describe() const {
  Strings parts;
  if (millicpus > 0) {
    parts.push_back(
        std::format("{:g} CPU{}", static_cast<double>(millicpus) / 1000, millicpus == 1000 ? "" : "s"));
  }
  if (memory > 0) parts.push_back(format_bytes(memory) + " of memory");
  if (gpus.count > 0) {
    parts.push_back(counted(static_cast<size_t>(gpus.count), trim(gpus.model.name() + " GPU")));
  }
  return join(parts, ", ");
}

}  // namespace cogway::plan
