#include "targets/local/machine.hpp"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace cogway::targets::local {
namespace {

int64_t number_in(const std::string& path, size_t position = 0) {
  const Strings words = split(trim(read_file_if_present(path).value_or("")), ' ');
  return position < words.size() ? parse_integer(words[position]).value_or(0) : 0;
}

void lower_to(int64_t& amount, int64_t limit) {
  if (limit > 0) amount = std::min(amount, limit);
}

// Inside a container, the group at the root of this view is the container's own.
void apply_control_group(engine::Capacity& capacity) {
  const std::string root = "/sys/fs/cgroup/";
  lower_to(capacity.memory, number_in(root + "memory.max"));
  lower_to(capacity.memory, number_in(root + "memory/memory.limit_in_bytes"));
  const auto limit_cpus = [&](int64_t quota, int64_t period) {
    if (period > 0) lower_to(capacity.millicpus, quota * 1000 / period);
  };
  limit_cpus(number_in(root + "cpu.max"), number_in(root + "cpu.max", 1));
  limit_cpus(number_in(root + "cpu/cpu.cfs_quota_us"), number_in(root + "cpu/cpu.cfs_period_us"));
}

void find_gpus(engine::Capacity& capacity) {
  if (!find_program("nvidia-smi")) return;
  const Finished listed =
      run_program({"nvidia-smi", "--query-gpu=index,uuid,memory.total,name", "--format=csv,noheader,nounits"},
                  caller_environment());
  if (listed.status != 0) {
    const std::string said = join(split(listed.output + listed.errors, '\n'), " ");
    capacity.why_no_gpus =
        std::format("nvidia-smi failed with status {}: {}", listed.status, excerpt(said, 300));
    return;
  }
  // A caller who was given some of the GPUs, as in a Slurm job, shares out only those.
  const auto visible = ValueSource{ValueSource::Kind::Variable, "CUDA_VISIBLE_DEVICES"}.read();
  for (const auto& line : split(listed.output, '\n')) {
    const Strings fields = split(line, ',');
    if (fields.size() < 4) continue;
    const auto names_it = [&](const std::string& entry) {
      return trim(entry) == trim(fields[0]) ||
             (trim(entry).starts_with("GPU-") && trim(fields[1]).starts_with(trim(entry)));
    };
    if (visible && std::ranges::none_of(split(*visible, ','), names_it)) continue;
    engine::Gpu gpu{std::string(trim(fields[0])), plan::gpu_model_named(fields[3])};
    // A device reports a little less memory than it is sold with.
    const double mebibytes = parse_double(trim(fields[2])).value_or(0);
    if (gpu.model.gigabytes == 0) gpu.model.gigabytes = static_cast<int>(std::ceil(mebibytes / 1024 / 4) * 4);
    capacity.gpus.push_back(std::move(gpu));
  }
}

}  // namespace

size_t core_count() {
  cpu_set_t cores;
  return static_cast<size_t>(sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                             : get_nprocs());
}

int64_t total_memory() {
  struct sysinfo system{};
  sysinfo(&system);
  return static_cast<int64_t>(system.totalram * system.mem_unit);
}

bool has_fuse() {
  return access("/dev/fuse", R_OK | W_OK) == 0 && (find_program("fusermount3") || find_program("fusermount"));
}

engine::Capacity measure_machine(const Settings& settings) {
  engine::Capacity capacity{.millicpus = static_cast<int64_t>(core_count()) * 1000, .memory = total_memory()};
  if (settings.gpus) {
    capacity.gpus = *settings.gpus;
  } else {
    find_gpus(capacity);
  }
  apply_control_group(capacity);
  if (settings.millicpus > 0) capacity.millicpus = settings.millicpus;
  if (settings.memory > 0) capacity.memory = settings.memory;
  return capacity;
}

}  // namespace cogway::targets::local
