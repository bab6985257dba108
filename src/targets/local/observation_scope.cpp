#include "targets/local/observation_scope.hpp"

#include <unistd.h>

#include "python/users_environment.hpp"
#include "targets/named_locations.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::local {
namespace {

// Those of `containers.arguments`. A named volume gets an empty source.
void add_engine_mounts(const Strings& arguments, observation::Scope& scope) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t equals = arguments[i].find('=');
    const std::string option = arguments[i].substr(0, equals);
    if (option != "-v" && option != "--volume" && option != "--mount") continue;
    if (equals == std::string::npos && ++i == arguments.size()) return;
    const std::string value = equals == std::string::npos ? arguments[i] : arguments[i].substr(equals + 1);
    const Strings fields = split(value, option == "--mount" ? ',' : ':');
    std::string source = option != "--mount" && fields.size() > 1 ? fields[0] : "";
    std::string target = option != "--mount" && fields.size() > 1 ? fields[1] : "";
    for (std::string_view field : fields) {
      if (consume(field, "source=") || consume(field, "src=")) source = field;
      if (consume(field, "target=") || consume(field, "dst=") || consume(field, "destination="))
        target = field;
    }
    if (!source.empty() && !target.empty())
      scope.mounts[absolute_path(target, "/")] = source.starts_with('/') ? absolute_path(source, "/") : "";
  }
}

Strings list_ignored_paths(const Draft& draft, const Footing& footing, const launcher::Process& process) {
  const store::Home& home = draft.home;
  Strings paths{home.run(draft.job.run->id),
                home.environments(),
                home.tools(),
                home.step_cache(),
                home.downloads(),
                home.mount_points(),
                draft.request.output_folder,
                std::format("/tmp/cogway-links-{}", getuid())};
  paths.append_range(draft.request.traces.folders);
  // The cache key has the versions of a managed environment's Python and packages.
  if (const auto* environment = footing.environment;
      environment != nullptr && !footing.runtime.uses_users_python) {
    paths.push_back(environment->folder);
    paths.push_back(
        std::format("{}/lib/python3.{}", parent_of(parent_of(environment->interpreter)), environment->minor));
  }
  // A container sees its inputs through these alone.
  for (const auto& cover : process.guard.covers) {
    if (footing.runtime.is_container) paths.push_back(cover.source);
  }
  return paths;
}

}  // namespace

bool is_observed(const plan::Job& job, const Settings& settings) {
  // SkyPilot tasks and servers are never cached, and a replica's guard needs the only seccomp listener.
  return settings.kind == Kind::Local && !job.program().wants_own_machine && job.program().server_port == 0;
}

void add_observation_scope(Draft& draft, const plan::Job& job, const Footing& footing,
                           const launcher::Process& process) {
  if (!is_observed(job, draft.settings)) return;
  launcher::Observation& observation = draft.request.observation;
  observation::Scope& scope = observation.scopes.emplace_back();
  scope.is_container = footing.runtime.is_container;
  scope.state_directory = draft.home.root();
  scope.working_directory = process.working_folder;
  scope.ignored_paths = list_ignored_paths(draft, footing, process);
  for (const auto& mount : process.mounts) scope.mounts[mount.target] = mount.source;
  if (scope.is_container) add_engine_mounts(draft.settings.container_arguments, scope);
  for (const auto& [name, port] : job.component().inputs) {
    for (const auto& artifact : port.is_artifact() ? artifacts_of(job, name) : plan::Artifacts()) {
      if (auto path = storage::local_path(artifact.uri, draft.settings.buckets))
        scope.input_paths.push_back(std::move(*path));
    }
  }

  observation.checkpoint_directory = draft.home.checkpoints(job.run->id) + "/" + job.step_id();
  if (scope.is_container) observation.report_directory = draft.shared_folder("notes");
  observation.mentions_sudo = observation.mentions_sudo || job.program().mentions("sudo");
  const NamedLocations named = find_named_locations(job, draft.settings);
  observation.named_paths.append_range(named.paths);
  for (const auto& uri : named.uris) {
    if (plan::path_of(uri) != uri) observation.named_paths.push_back(plan::path_of(uri));
  }
  if (!footing.runtime.folder.empty()) observation.named_paths.push_back(footing.runtime.folder);
  if (footing.runtime.uses_users_python)
    observation.named_paths.append_range(
        static_cast<const python::UsersEnvironment*>(footing.environment)->sources);
}

}  // namespace cogway::targets::local
