#include <algorithm>

#include "base/units.hpp"
#include "engine/allocator.hpp"
#include "refusal.hpp"
#include "seeds.hpp"

namespace cogway::tests {
namespace {

using engine::Allocator;
using engine::Capacity;
using plan::gpu_model_named;
using plan::Resources;

TEST(Units, QuantitiesReadAsInKubernetes) {
  for (const auto& [text, amount] : std::map<std::string, double>{{"2", 2},
                                                                  {"500m", 0.5},
                                                                  {"1.5k", 1500},
                                                                  {"15G", 15e9},
                                                                  {"15 GB", 15e9},
                                                                  {"256Mi", 0x1p28},
                                                                  {"2GiB", 0x1p31},
                                                                  {"129e6", 129e6},
                                                                  {"0", 0}})
    EXPECT_EQ(parse_quantity(text), amount) << text;
  for (const char* text : {"", "G", "-1", "1g", "1 2", "1.2.3", "nan", "inf", "1e300", "5Pi", "1Gi1"})
    EXPECT_EQ(parse_quantity(text), std::nullopt) << text;
}

TEST(Units, DurationsAreSecondsUnlessTheySayOtherwise) {
  for (const auto& [text, duration] : std::map<std::string, Millis>{{"90", 90'000},
                                                                    {"1.5s", 1500},
                                                                    {"250ms", 250},
                                                                    {"10m", 600'000},
                                                                    {"2H", 7'200'000},
                                                                    {"30d", 2'592'000'000},
                                                                    {"1w", 604'800'000}})
    EXPECT_EQ(parse_duration(text), duration) << text;
  for (const char* text : {"", "s", "-1s", "1y", "1h30m", "1e30"})
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
}

TEST(Units, AreShownInTheLargestThatFits) {
  for (const auto& [duration, text] : std::map<Millis, std::string>{
           {999, "999ms"}, {1500, "1.5s"}, {61'000, "1m01s"}, {3'600'000, "1h00m"}, {90'000'000, "1d01h"}})
    EXPECT_EQ(format_duration(duration), text);
  for (const auto& [bytes, text] :
       std::map<int64_t, std::string>{{999, "999 B"}, {1000, "1.0 kB"}, {16'500'000'000, "16.5 GB"}})
    EXPECT_EQ(format_bytes(bytes), text);
}

TEST(GpuNames, OfEveryPlatformMeanTheSameModel) {
  for (const auto& [model, names] : std::map<std::string, Strings>{
           {"", {"nvidia.com/gpu", ""}},
           {"A100", {"NVIDIA_TESLA_A100", "nvidia-tesla-a100", "a100"}},
           {"A100-80GB",
            {"NVIDIA_A100_80GB", "nvidia-a100-80gb", "NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe"}},
           {"H100-80GB", {"NVIDIA_H100_MEGA_80GB", "NVIDIA H100 80GB HBM3"}},
           {"V100-16GB", {"Tesla V100-SXM2-16GB"}},
           {"A10G", {"NVIDIA A10G"}},
           {"RTX4090", {"NVIDIA GeForce RTX 4090", "RTX4090"}}}) {
    for (const auto& name : names) EXPECT_EQ(gpu_model_named(name).name(), model) << name;
    // A lease stores a request's model by this name.
    EXPECT_EQ(gpu_model_named(model).name(), model);
  }
}

TEST(GpuNames, ADeviceServesRequestsForItsFamilyAndAtMostItsMemory) {
  const auto device = gpu_model_named("NVIDIA A100-SXM4-40GB");
  for (const char* wanted : {"nvidia.com/gpu", "A100", "A100-40GB"})
    EXPECT_TRUE(device.satisfies(gpu_model_named(wanted))) << wanted;
  for (const char* wanted : {"A100-80GB", "A10", "H100", "amd.com/gpu", "TPU_V3"})
    EXPECT_FALSE(device.satisfies(gpu_model_named(wanted))) << wanted;
}

TEST(GpuNames, ARequestMayCarryACount) {
  EXPECT_EQ(Resources{.gpus = plan::parse_gpu_request("A100:8")}.describe(), "8 A100 GPUs");
  EXPECT_EQ(Resources{.gpus = plan::parse_gpu_request("L4")}.describe(), "1 L4 GPU");
  for (const char* text : {"A100:", "A100:-1", "A100:many", "A100:4294967297"})
    EXPECT_TRUE(is_refused_with("is not a GPU request", [&] { plan::parse_gpu_request(text); })) << text;
}

Capacity machine() {
  return {8000, 64, {{"0", {"A100", 40}}, {"1", {"T4", 16}}, {"2", {"A100", 80}}, {"3", {"T4", 16}}}};
}

TEST(Allocator, SaysWhatARequestCouldNeverGetAndWhatFitWouldGiveIt) {
  const Resources request{.millicpus = 16'000, .memory = 8, .gpus = {8, {"A100"}}};
  EXPECT_EQ(shortfall(machine(), request),
            "it asks for 16 CPUs, 8 A100 GPUs, but this machine has 8 CPUs, 1 A100-40GB GPU and 1 A100-80GB "
            "GPU and 2 T4-16GB GPUs");
  EXPECT_EQ(shrink_to(machine(), request).describe(), "8 CPUs, 8 B of memory, 2 A100 GPUs");
  EXPECT_EQ(shrink_to(machine(), {.gpus = {8, {"H100"}}}).describe(), "4 GPUs");
  EXPECT_TRUE(engine::shrink_to({.millicpus = 1000}, {.gpus = {1}}).is_empty());
}

TEST(Allocator, AWaitingRequestIsPassedOnlyByThoseThatNeedOtherThings) {
  Allocator allocator(machine());
  allocator.hold({.gpus = {1}}, {"0"});
  EXPECT_EQ(allocator.ask({.gpus = {2, {"A100"}}}).waits_for, "2 A100 GPUs");
  EXPECT_EQ(allocator.ask({.gpus = {1, {"A100"}}}).waits_for, "1 A100 GPU");
  EXPECT_EQ(allocator.ask({.gpus = {2}}).gpu_ids, (Strings{"1", "3"}));
  EXPECT_EQ(allocator.ask({.millicpus = 8000}).waits_for, "");
}

// The machine's queue, in rounds of equal length.
class Queue {
 public:
  static constexpr int kLongestStep = 4;

  void add_random_request(Random& random) {
    const int scale = random.percent(15) ? 4 : 1;
    const Strings models{"", "", "A100", "A100-80GB", "T4", "H100"};
    const Resources wish{.millicpus = int64_t{1000} * random.between(0, 2) * scale,
                         .memory = int64_t{random.between(0, 16)} * scale,
                         .gpus = {random.between(0, 1) * scale, gpu_model_named(random.among(models))}};
    waiting_.push_back({shrink_to(machine(), wish), random.between(1, kLongestStep)});
  }

  void play_round(Coverage& coverage) {
    std::erase_if(running_, [](const Step& step) { return step.rounds_left == 0; });
    Allocator allocator(machine());
    for (const Step& step : running_) allocator.hold(step.request, step.gpus);
    for (Step& step : std::exchange(waiting_, {})) {
      auto answer = allocator.ask(step.request);
      step.gpus = std::move(answer.gpu_ids);
      const bool is_granted = answer.waits_for.empty();
      if (!waiting_.empty() && is_granted) ++coverage["request that passes an older one"];
      if (waiting_.empty() && !is_granted) ++step.rounds_as_oldest;
      (is_granted ? running_ : waiting_).push_back(std::move(step));
    }
    for (Step& step : running_) --step.rounds_left;
  }

  // All that the oldest request may wait for is the steps that were running when it became the oldest.
  void expect_no_starvation(Coverage& coverage) const {
    if (waiting_.empty()) return;
    EXPECT_LE(waiting_.front().rounds_as_oldest, kLongestStep) << waiting_.front().request.describe();
    if (waiting_.front().request.gpus.count == 4) ++coverage["wait for every GPU"];
  }

  void expect_no_over_allocation() const {
    Capacity left = machine();
    for (const Step& step : running_) {
      left.millicpus -= step.request.millicpus;
      left.memory -= step.request.memory;
      const auto is_its = [&](const engine::Gpu& gpu) {
        return std::ranges::count(step.gpus, gpu.id) == 1 && gpu.model.satisfies(step.request.gpus.model);
      };
      EXPECT_EQ(std::erase_if(left.gpus, is_its), step.request.gpus.count);
      EXPECT_EQ(step.gpus.size(), step.request.gpus.count);
    }
    EXPECT_GE(left.millicpus, 0);
    EXPECT_GE(left.memory, 0);
  }

 private:
  struct Step {
    Resources request;
    int rounds_left = 0;
    int rounds_as_oldest = 0;
    Strings gpus;
  };

  std::vector<Step> waiting_;
  std::vector<Step> running_;
};

TEST(Allocator, NeitherOverAllocatesNorLetsAStreamOfSmallStepsStarveALargeOne) {
  Coverage coverage;
  for_some_seeds(10, [&](uint64_t seed) {
    Random random(seed);
    Queue queue;
    for (int round = 0; round < 50 && !HasFailure(); ++round) {
      for (int count = random.between(0, 3); count > 0; --count) queue.add_random_request(random);
      queue.play_round(coverage);
      queue.expect_no_over_allocation();
      queue.expect_no_starvation(coverage);
    }
  });
  expect_covered(coverage, {"request that passes an older one", "wait for every GPU"});
}

}  // namespace
}  // namespace cogway::tests
