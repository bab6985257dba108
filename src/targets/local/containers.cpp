#include "targets/local/containers.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "container_init/protocol.hpp"
#include "launcher/guard.hpp"
#include "launcher/remote/order.hpp"
#include "targets/local/machine.hpp"
#include "targets/local/replica_command.hpp"

namespace cogway::targets::local {
namespace {

// Both engines read --mount as a line of CSV.
std::string mount_option(Strings fields) {
  for (auto& field : fields) {
    if (field.find_first_of(",\"\n") != std::string::npos)
      field = '"' + replace_all(field, "\"", "\"\"") + '"';
  }
  return "--mount=" + join(fields, ",");
}

std::string orders_for(const launcher::Request& request, const Strings& command, const Environment& variables,
                       const std::string& user, const std::string& owner, const ContainerNeeds& needs) {
  using namespace container_init;
  std::string orders;
  const auto add = [&](Tag tag, const std::string& text) {
    (orders += static_cast<char>(tag)).append(text) += '\0';
  };
  for (const auto& argument : command) add(kArgument, argument);
  for (const auto& [name, value] : variables) add(kVariable, name + "=" + value);
  if (!user.empty()) add(kUser, user);
  if (!needs.working_folder.empty()) add(kWorkingFolder, needs.working_folder);
  for (const auto& output : needs.outputs) {
    add(kOutput, output.from);
    add(kDestination, output.to);
  }
  for (const auto& folder : needs.owned_folders) add(kOwnedFolder, folder);
  if (needs.published_port != 0) {
    add(kHostNetwork, fs::read_symlink("/proc/self/ns/net"));
    for (const auto* name : {"AIP_HTTP_PORT", "COGWAY_PORT"})
      add(kHostVariable, std::format("{}={}", name, needs.published_port));
  }
  add(kOwner, owner);
  add(kStopMarker, request.stop_marker);
  return orders + '\0';
}

}  // namespace

std::string bind_option(const launcher::Mount& mount) {
  Strings fields{"type=bind", "source=" + mount.source, "target=" + mount.target};
  if (mount.is_read_only) fields.emplace_back("readonly");
  return mount_option(std::move(fields));
}

std::string user_of(const plan::Job& job, const Image& image) {
  if (job.program().wants_own_machine) return "";
  const Json& security = member(job.pod, "securityContext");
  std::string user = security.contains("runAsUser") ? dump(security["runAsUser"]) : image.user;
  const std::string name = user.substr(0, user.find(':'));
  const bool is_root = name.empty() || name == "0" || name == "root";
  if (is_root && member(security, "runAsNonRoot") == true)
    bad_input("runAsNonRoot is set, but the image runs as root. Set runAsUser");
  if (security.contains("runAsGroup")) return (is_root ? "0" : name) + ":" + dump(security["runAsGroup"]);
  return is_root && user == name ? "" : user;
}

const std::string& Containers::init_program() {
  if (init_program_.empty()) {
    const std::string path = home_.tools() + "/init-" + hash_of(embedded::container_init()).substr(0, 16);
    if (!exists(path)) publish_file(path, embedded::container_init(), 0755);
    init_program_ = path;
  }
  return init_program_;
}

bool Containers::is_told_to_share_network() const {
  const std::string arguments = replace_all(join(settings_.container_arguments, " "), "=", " ") + " ";
  return contains(arguments, "--network host ") || contains(arguments, "--net host ");
}

bool Containers::can_cover(const std::string& folder, const std::string& changes_folder) const {
  // An overlay's options have no quoting.
  return !runs_as_caller() && !is_inside(changes_folder, folder) && (is_podman_ || !is_rootless_) &&
         (folder + changes_folder).find_first_of(",:\\") == std::string::npos;
}

void Containers::add_mounts(Strings& argv, launcher::Process& process) const {
  const launcher::Guard& guard = process.guard;
  for (const auto& mount : process.mounts) argv.push_back(bind_option(mount));
  for (size_t i = 0; i < guard.covers.size(); ++i) {
    const auto& [path, view, is_whole_folder] = guard.covers[i];
    const std::string layers =
        std::format("upperdir={},workdir={}", changes_of(guard, i), work_folder_of(guard, i));
    if (!is_whole_folder || !can_cover(path, guard.changes_folder) || contains(view, ":")) {
      argv.push_back(bind_option({path, view, true}));
    } else if (is_podman_) {
      argv.push_back(std::format("--volume={}:{}:O,{}", path, view, layers));
    } else {
      argv.push_back(mount_option({"type=volume", "target=" + view, "volume-nocopy",
                                   "volume-opt=type=overlay", "volume-opt=device=overlay",
                                   std::format("volume-opt=o=lowerdir={},{}", path, layers)}));
    }
    process.mounts.push_back({path, view});
  }
}

Strings Containers::engine_command(launcher::Request& request, launcher::Process& process,
                                   const plan::Job& job, const Image& image, const ContainerNeeds& needs) {
  const std::string name = std::format("cogway-{}-{}", request.traces.attempt, job.rank);
  Strings& removal =
      request.traces.remove_containers.emplace_back(Strings{engine(), "rm", "--force", "--volumes", name});
  if (is_podman_) removal.insert(removal.end() - 1, "--time=0");
  // The engine keeps no log of its own: that would be a second copy, and an unmasked one.
  Strings argv{engine(),
               "run",
               "--rm",
               "--interactive",
               "--name=" + name,
               "--label=cogway.run=" + job.run->id,
               "--log-driver=none",
               "--security-opt=label=disable",
               "--user=0:0",
               std::format("--entrypoint={}", container_init::kPath),
               bind_option({init_program(), container_init::kPath, true})};
  if (!is_podman_) argv.emplace_back("--init=false");
  add_mounts(argv, process);
  const auto chooses_network = [](const std::string& argument) { return argument.starts_with("--net"); };
  if (needs.shares_network && std::ranges::none_of(settings_.container_arguments, chooses_network))
    argv.emplace_back("--network=host");
  // The replica guard copies the sockets of its descendants.
  if (job.program().server_port != 0) argv.emplace_back("--cap-add=SYS_PTRACE");
  for (const auto& host : job.program().host_names)
    argv.push_back(std::format("--add-host={}:127.0.0.1", host));

  const plan::Resources& resources = job.resources;
  if (resources.millicpu_limit > 0 && settings_.kind == Kind::Local) {
    const double cpus =
        std::min(static_cast<double>(resources.millicpu_limit) / 1000, static_cast<double>(core_count()));
    argv.push_back(std::format("--cpus={}", std::max(cpus, 0.01)));
  }
  if (resources.memory_limit > 0) {
    for (const auto* option : {"--memory", "--memory-swap"})
      argv.push_back(std::format("{}={}", option, resources.memory_limit));
  }
  if (needs.shared_memory > 0) argv.push_back(std::format("--shm-size={}", needs.shared_memory));
  // GPUs that are only declared have no device to hand in.
  const bool is_on_slurm = settings_.kind == Kind::Slurm;
  if (!needs.gpus.empty() && (is_on_slurm || find_program("nvidia-smi"))) {
    if (!is_podman_) argv.push_back(std::format("--gpus=\"device={}\"", join(needs.gpus, ",")));
    Strings numbers;
    for (const auto& id : needs.gpus) {
      if (is_podman_)
        argv.push_back("--device=nvidia.com/gpu=" +
                       (is_on_slurm ? launcher::late_word(std::format("device-{}", numbers.size())) : id));
      numbers.push_back(std::to_string(numbers.size()));
    }
    process.environment["CUDA_VISIBLE_DEVICES"] = join(numbers, ",");  // The container counts its own from 0.
  }
  argv.insert(argv.end(), settings_.container_arguments.begin(), settings_.container_arguments.end());

  argv.push_back(settings_.kind == Kind::Slurm ? image.reference : image.id);
  return argv;
}

void Containers::wrap(launcher::Request& request, launcher::Process& process, const plan::Job& job,
                      const Image& image, const ContainerNeeds& needs) {
  Strings command = std::move(process.argv);
  if (job.program().uses_entrypoint) {
    if (command.empty()) command = image.command;
    command.insert(command.begin(), image.entrypoint.begin(), image.entrypoint.end());
  }
  if (command.empty()) bad_input("neither the step nor its image has a command");
  const bool has_peers = !process.name.empty();
  std::ranges::move(add_replica_guard(home_, job, has_peers, command), std::back_inserter(process.mounts));

  process.argv = runs_as_caller() ? cluster_command(request, process, image, needs)
                                  : engine_command(request, process, job, image, needs);
  // srun would hand all of its variables to the step.
  Environment clients = is_pyxis_ ? Environment{{"PATH", caller_variable("PATH")}} : caller_environment();
  process.container_orders =
      orders_for(request, command, std::exchange(process.environment, std::move(clients)),
                 runs_as_caller() ? "" : user_of(job, image),
                 is_rootless_ ? "0:0" : std::format("{}:{}", getuid(), getgid()), needs);
  process.working_folder = "/";
}

}  // namespace cogway::targets::local
