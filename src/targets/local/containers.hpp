#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/request.hpp"
#include "plan/job.hpp"
#include "store/home.hpp"
#include "targets/cluster/registry.hpp"
#include "targets/settings.hpp"

namespace cogway::targets::local {

struct Image {
  std::string id;
  Strings entrypoint;
  Strings command;
  std::string user;
  std::string python_path;
  std::string reference;  // What a node that may lack it starts it by.
  std::string working_folder;
};

// What a container needs beyond its process's own mounts and covers.
struct ContainerNeeds {
  Strings gpus;
  Strings owned_folders;  // As the step sees them. They end up the user's, whoever wrote them.
  int64_t shared_memory = 0;
  std::string working_folder;
  bool shares_network = false;
  std::vector<launcher::Copy> outputs;
  int published_port = 0;  // The replica's port if the engine leaves it in the host's network.
};

// A mount as an argument of podman, Docker or Apptainer.
std::string bind_option(const launcher::Mount& mount);

// Whom the command runs as; empty for root. Throws if the job forbids that.
std::string user_of(const plan::Job& job, const Image& image);

// podman or Docker; on Slurm, Apptainer, Pyxis or podman.
class Containers {
 public:
  Containers(const store::Home& home, const Settings& settings, LineHandler say)
      : home_(home), settings_(settings), say_(std::move(say)) {}

  // Empty if neither works here.
  const std::string& engine();
  // Null if it is not on this machine.
  const Image* find(const std::string& name);
  // Pulls it if Kubernetes would under this policy, once for each run.
  const Image& provide(const std::string& name, std::string_view pull_policy);

  // Turns a process of the request into one that runs its command in the image.
  void wrap(launcher::Request& request, launcher::Process& process, const plan::Job& job, const Image& image,
            const ContainerNeeds& needs);
  bool is_told_to_share_network() const;
  // Whether steps run as the user, whatever their image says, and so cannot write to its /root.
  bool runs_as_caller() const { return is_apptainer_ || is_pyxis_; }
  // Whether the engine can lay an overlay over this folder. If not, a cover is read-only.
  bool can_cover(const std::string& folder, const std::string& changes_folder) const;

  // A step of this run may build or push the image, so its tag counts as a `latest`.
  void expect_build(const std::string& name) { built_by_steps_.insert(name); }

 private:
  std::optional<Image> inspect(const std::string& name);
  Finished pull(const std::string& name);
  const std::string& init_program();
  Strings engine_command(launcher::Request& request, launcher::Process& process, const plan::Job& job,
                         const Image& image, const ContainerNeeds& needs);
  // These are for Apptainer and Pyxis, which keep no images by name.
  bool choose_cluster_engine();
  std::optional<Image> inspect_for_cluster(const std::string& name);
  void fetch_for_cluster(const std::string& name);
  Strings cluster_command(launcher::Request& request, launcher::Process& process, const Image& image,
                          const ContainerNeeds& needs);
  void add_mounts(Strings& argv, launcher::Process& process) const;

  const store::Home& home_;
  const Settings& settings_;
  LineHandler say_;
  std::optional<std::string> engine_;
  bool is_podman_ = false;
  bool is_apptainer_ = false;
  bool is_pyxis_ = false;
  bool is_rootless_ = false;
  Registries registries_;
  std::map<std::string, std::optional<Image>> images_;
  std::map<std::string, Image> provided_;
  std::set<std::string> built_by_steps_;
  std::string init_program_;
};

}  // namespace cogway::targets::local
