#include "launcher/remote/node.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "launcher/remote/tools.hpp"
#include "storage/rclone.hpp"

namespace cogway::launcher {
namespace {

// As the scheduler set them, before this process changes any.
const Environment& own_variables() {
  static const Environment variables = [] {
    Environment kept = caller_environment();
    std::erase_if(kept, [](const auto& entry) {
      return entry.first == kKeyVariable || entry.first.starts_with(kMaskPrefix);
    });
    return kept;
  }();
  return variables;
}

void add_secrets(Order& order) {
  Strings& secrets = order.request.secrets;
  for (const auto& [name, value] : caller_environment()) {
    if (name.starts_with(kMaskPrefix)) secrets.push_back(value);
  }
  for (const auto& path : order.secret_folders) {
    if (exists(path) && !is_folder(path)) secrets.push_back(read_file(path));
    for (const auto& name : list_folder(path)) {
      if (!is_folder(path + "/" + name)) secrets.push_back(read_file(path + "/" + name));
    }
  }
}

// The job's GPUs as its processes count them, and as the machine does.
void add_gpu_words(LateWords& words) {
  const Strings visible = split(caller_variable("CUDA_VISIBLE_DEVICES"), ',');
  Strings devices = split(caller_variable("SLURM_STEP_GPUS"), ',');
  if (devices.empty()) devices = split(caller_variable("SLURM_JOB_GPUS"), ',');
  for (size_t i = 0; i < visible.size(); ++i) {
    words[std::format("gpu-{}", i)] = visible[i];
    words[std::format("device-{}", i)] = i < devices.size() ? devices[i] : visible[i];
  }
}

std::string home_in_image(const Order& order) {
  std::string home = caller_variable("HOME");
  if (home.size() > 1 && access(home.c_str(), W_OK) == 0) return home;
  make_folders(home = order.work_folder + "/home");
  return home;
}

void enter_image(Request& request, const Words& words) {
  Process& process = request.processes.front();
  process.environment.insert(own_variables().begin(), own_variables().end());
  process.environment.try_emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  process.working_folder = absolute_path(process.working_folder, current_folder());
  request.staging.folders.push_back(process.working_folder);
  for (Output& output : request.outputs) {
    if (!output.fixed_path.empty())
      output.found_at = absolute_path(output.fixed_path, process.working_folder);
  }
  expand_and_reveal(process, words);
  check_arguments(process);
}

}  // namespace

void settle_in(Order& order) {
  own_variables();
  make_folders(order.work_folder, 0700);
  add_secrets(order);
  if (order.is_in_image) {
    order.request.tool_environment.insert(storage::rclone_environment().begin(),
                                          storage::rclone_environment().end());
    order.request.tool_environment[kToolsVariable] = tools_folder(order);
    std::string& path = order.request.tool_environment["PATH"];
    path = std::format("{}:{}/tools:{}", tools_folder(order), parent_of(order.work_folder), path);
    const std::string home = home_in_image(order);
    for (Mirror& mirror : order.mirrors) mirror.folder = replace_all(mirror.folder, late_word("home"), home);
  }
  // The launcher's own helpers are looked for there too.
  if (const auto path = order.request.tool_environment.find("PATH");
      path != order.request.tool_environment.end())
    setenv("PATH", (path->second + ":" + caller_variable("PATH")).c_str(), 1);
}

Request final_request(Order order, LateWords words) {
  words.try_emplace("address-0", "127.0.0.1");
  add_gpu_words(words);
  words["node"] = caller_variable("SLURMD_NODENAME");
  if (order.is_in_image) words["home"] = home_in_image(order);
  if (!order.roles.empty()) add_gates(order, words);
  Request request = with_late_words(order.request, words);
  if (order.is_in_image) enter_image(request, order.words);
  for (Process& process : request.processes) {
    // An engine's client may be srun, which has to know its job.
    for (const auto& [name, value] : process.is_container() ? own_variables() : Environment()) {
      if (name.starts_with("SLURM")) process.environment[name] = value;
    }
  }
  return request;
}

}  // namespace cogway::launcher
