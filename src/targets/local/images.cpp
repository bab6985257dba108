#include <unistd.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "targets/local/containers.hpp"

namespace cogway::targets::local {
namespace {

Strings strings_in(const Json& json) {
  return json.is_array() ? json.get<Strings>() : Strings();
}

bool is_latest(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  return name.ends_with(":latest") || name.find_first_of(":@") == std::string_view::npos;
}

// Kubernetes takes a name without a registry from Docker Hub; podman would ask or refuse.
std::string qualified(const std::string& name) {
  const ImageName parts(name);
  return std::format("{}/{}{}", parts.registry, parts.repository, name.substr(parts.untagged.size()));
}

}  // namespace

const std::string& Containers::engine() {
  if (engine_) return *engine_;
  engine_ = "";
  if (settings_.kind == Kind::Slurm && choose_cluster_engine()) return *engine_;
  for (const auto& name : settings_.container_engine.empty() ? Strings{"podman", "docker"}
                                                             : Strings{settings_.container_engine}) {
    const auto program = find_program(name);
    if (!program) continue;
    // Docker's client is often there without a daemon, and is sometimes podman in disguise.
    is_podman_ = name == "podman" ||
                 contains(run_program({*program, "--version"}, caller_environment()).output, "podman");
    is_rootless_ = getuid() != 0;
    if (!is_podman_) {
      const Finished server = run_program(
          {*program, "info", "--format", "{{.ServerVersion}}:{{.SecurityOptions}}"}, caller_environment());
      if (server.status != 0 || server.output.starts_with(':')) continue;
      is_rootless_ = contains(server.output, "rootless");
    }
    engine_ = *program;
    break;
  }
  return *engine_;
}

std::optional<Image> Containers::inspect(const std::string& name) {
  if (name.starts_with('-') || contains(name, " "))
    bad_input("'{}' is not the name of an image", excerpt(name));
  if (!engine().empty() && runs_as_caller()) return inspect_for_cluster(name);
  const Finished found = run_program({engine(), "image", "inspect", name}, caller_environment());
  const Json list = Json::parse(found.output, nullptr, false);
  if (found.status != 0 || !list.is_array() || list.empty()) return std::nullopt;
  const Json& config = member(list[0], "Config");
  const Json& user = member(config, "User");
  std::string id = text_of(member(list[0], "Id"));
  Strings digests = strings_in(member(list[0], "RepoDigests"));
  std::erase_if(digests, [](const std::string& digest) { return digest.starts_with("localhost/"); });
  std::string python_path;
  for (const auto& variable : strings_in(member(config, "Env"))) {
    if (std::string_view value = variable; consume(value, "PYTHONPATH=")) python_path = value;
  }
  return Image{id.starts_with("sha256:") ? id.substr(7) : id,
               strings_in(member(config, "Entrypoint")),
               strings_in(member(config, "Cmd")),
               user.is_string() ? text_of(user) : "",
               std::move(python_path),
               digests.empty() ? id : digests.front()};
}

const Image* Containers::find(const std::string& name) {
  if (!images_.contains(name)) images_[name] = inspect(name);
  const auto& image = images_[name];
  return image ? &*image : nullptr;
}

Finished Containers::pull(const std::string& name) {
  say_("pulling " + name);
  // Docker reports its progress on standard output, and podman on standard error.
  return run_program({"sh", "-c", R"(exec "$@" >&2)", "sh", engine(), "pull", qualified(name)},
                     caller_environment(), [&](std::string_view line) { say_("  " + excerpt(line, 160)); });
}

const Image& Containers::provide(const std::string& name, std::string_view pull_policy) {
  if (const auto known = provided_.find(name); known != provided_.end()) return known->second;
  const bool may_be_new = built_by_steps_.contains(name);
  if (may_be_new) images_.erase(name);
  if (!engine().empty() && runs_as_caller()) {
    fetch_for_cluster(name);
    return provided_[name] = inspect_for_cluster(name).value();
  }
  const Image* image = find(name);
  // A `latest` that Cogway pulled follows its registry. One that the user built must not be replaced.
  const std::string note_path = home_.tools() + "/pulled-" + hash_of(engine() + name);
  const bool follows_registry = image != nullptr && pull_policy.empty() && (may_be_new || is_latest(name)) &&
                                read_file_if_present(note_path) == image->id;
  if (pull_policy != "Never" && (image == nullptr || pull_policy == "Always" || follows_registry)) {
    const Finished pulled = pull(name);
    if (pulled.status == 0) {
      images_.erase(name);
      image = find(name);
      if (image != nullptr) publish_file(note_path, image->id);
    } else if (image == nullptr) {
      bad_environment(
          "cannot pull the image {0}. Log in to its registry, build it, or swap it with --image {0}=OTHER{1}",
          name, pulled.complaint());
    } else {
      say_("the registry did not answer, so this machine's copy of " + name + " is used");
    }
  }
  if (image == nullptr)
    bad_environment("the image {} is not on this machine, and its pull policy is Never. Build or pull it",
                    name);
  return provided_[name] = *image;
}

}  // namespace cogway::targets::local
