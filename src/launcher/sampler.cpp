#include "launcher/sampler.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "container_init/protocol.hpp"

namespace cogway::launcher {
namespace {

// Places in /proc/PID/stat, after the name. The times are its own and its ended children's.
constexpr size_t kFirstTime = 11;
constexpr size_t kLastTime = 14;
constexpr size_t kResidentPages = 21;

// Empty if the process has ended.
std::string text_at(const std::string& path) {
  std::string text;
  Findings().attempt("", [&] { text = read_file(path); });
  return text;
}

// Nothing for all that it can see.
std::optional<std::string> gpus_of(const Process& process) {
  if (!process.is_container()) {
    const auto visible = process.environment.find("CUDA_VISIBLE_DEVICES");
    return visible == process.environment.end() ? std::nullopt : std::optional(visible->second);
  }
  Strings ids;
  for (std::string_view argument : process.argv) {
    if (consume(argument, "--device=nvidia.com/gpu=") || consume(argument, "--gpus=\"device="))
      ids.emplace_back(argument.substr(0, argument.find('"')));
  }
  return join(ids, ",");
}

double seconds_in(Millis duration) {
  return static_cast<double>(duration) / 1000;
}

}  // namespace

// A container's processes descend from its engine, not from us. Its mounts say whose it is.
void Sampler::find_containers() {
  const std::string file_name = fs::path(request_.metrics_path).filename();
  for (const auto& name : list_folder("/proc")) {
    const auto id = parse_integer(name);
    if (id && text_at("/proc/" + name + "/cmdline").starts_with(container_init::kPath) &&
        contains(text_at("/proc/" + name + "/mountinfo"), file_name))
      container_inits_.insert(static_cast<pid_t>(*id));
  }
}

void Sampler::focus(std::set<pid_t> strangers, pid_t step) {
  strangers_ = std::move(strangers);
  step_ = step;
}

std::vector<pid_t> Sampler::processes() {
  const auto is_lasting_container = [](const Process& process) {
    return process.is_container() && process.role != plan::Role::Before;
  };
  std::erase_if(container_inits_, [](pid_t id) { return !exists(std::format("/proc/{}", id)); });
  if (std::ssize(container_inits_) < std::ranges::count_if(request_.processes, is_lasting_container))
    find_containers();
  std::set<pid_t> seen = container_inits_;
  if (step_ != 0) seen.insert(step_);
  std::vector<pid_t> family{getpid()};
  family.insert(family.end(), seen.begin(), seen.end());
  seen.insert(strangers_.begin(), strangers_.end());
  for (size_t next = 0; next < family.size(); ++next) {
    const std::string threads = std::format("/proc/{}/task/", family[next]);
    std::error_code failure;
    for (fs::directory_iterator thread(threads, failure), end; !failure && thread != end;
         thread.increment(failure)) {
      for (const auto& child : split(text_at(thread->path() / "children"), ' ')) {
        const auto id = static_cast<pid_t>(parse_integer(child).value_or(0));
        if (id > 0 && seen.insert(id).second) family.push_back(id);
      }
    }
  }
  family.erase(family.begin());
  return family;
}

std::string Sampler::sample() {
  int64_t ticks = 0;
  int64_t pages = 0;
  for (const pid_t id : processes()) {
    const std::string status = text_at(std::format("/proc/{}/stat", id));
    const Strings fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    if (fields.size() <= kResidentPages) continue;
    for (size_t place = kFirstTime; place <= kLastTime; ++place)
      ticks += parse_integer(fields[place]).value_or(0);
    pages += parse_integer(fields[kResidentPages]).value_or(0);
  }
  const int64_t used = std::max<int64_t>(ticks - std::exchange(ticks_, ticks), 0);
  const Millis before = std::exchange(sampled_, now());
  const double cpus = static_cast<double>(used) / static_cast<double>(sysconf(_SC_CLK_TCK)) /
                      seconds_in(std::max<Millis>(sampled_ - before, 1));
  if (!gpu_pipe_) Findings().attempt("", [&] { ask_about_gpus(); });
  if (pages == 0) return "";  // They have just ended, or this kernel does not list children.
  return std::format("{{\"step\":{1},\"{0}cpus\":{2:.2f},\"{0}memory\":{3}}}\n", kUsagePrefix,
                     seconds_in(sampled_ - started_), cpus, pages * sysconf(_SC_PAGESIZE));
}

void Sampler::ask_about_gpus() {
  Strings argv{"nvidia-smi", "--query-gpu=index,utilization.gpu,memory.used",
               "--format=csv,noheader,nounits"};
  std::set<std::string> ids;
  bool sees_all = false;
  for (const auto& process : request_.processes) {
    const auto visible = gpus_of(process);
    sees_all = sees_all || !visible;
    for (auto& id : split(visible.value_or(""), ',')) ids.insert(std::move(id));
  }
  const auto program = sees_all || !ids.empty() ? find_program(argv.front()) : std::nullopt;
  if (!program) return;
  if (!sees_all) argv.push_back("--id=" + join({ids.begin(), ids.end()}, ","));
  Pipe pipe;
  // The supervisor reaps it, or kills it with the step's own leftovers.
  spawn(
      {.program = *program, .argv = argv, .environment = caller_environment(), .output = pipe.writer.get()});
  gpu_pipe_ = std::move(pipe.reader);
  gpus_asked_ = now();
}

std::string Sampler::gpu_answer() {
  pollfd answer{gpu_pipe_.get(), 0, 0};
  if (!gpu_pipe_ || poll(&answer, 1, 0) <= 0) return "";
  const Fd pipe = std::move(gpu_pipe_);
  std::string fields;
  for (const auto& line : split(read_all(pipe.get(), "nvidia-smi's answer"), '\n')) {
    const Strings cells = split(replace_all(line, " ", ""), ',');
    if (cells.size() != 3 || !parse_integer(cells[0])) continue;
    // A partitioned GPU gives "[N/A]".
    if (const auto load = parse_integer(cells[1]))
      fields += std::format(",\"{}{}\":{}", kGpuLoadPrefix, cells[0], *load);
    if (const auto mebibytes = parse_integer(cells[2]))
      fields += std::format(",\"{}gpu memory/{}\":{}", kUsagePrefix, cells[0], *mebibytes << 20);
  }
  return fields.empty() ? "" : std::format("{{\"step\":{}{}}}\n", seconds_in(gpus_asked_ - started_), fields);
}

}  // namespace cogway::launcher
