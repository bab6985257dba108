// Containers on a Slurm cluster, through Apptainer or Pyxis.
#include <algorithm>

#include "base/hash.hpp"
#include "container_init/protocol.hpp"
#include "launcher/remote/order.hpp"
#include "storage/content.hpp"
#include "targets/local/containers.hpp"

namespace cogway::targets::local {
namespace {

bool is_file_name(const std::string& name) {
  return name.starts_with('/');
}

Strings strings_at(const Json& config, const char* field) {
  return member(config, field).is_array() ? config[field].get<Strings>() : Strings();
}

std::string image_file(const store::Home& home, const std::string& digest) {
  return std::format("{}/images/{}.sif", home.tools(), file_name_for(digest));
}

// What the registry last said of a name, for when it does not answer.
std::string note_file(const store::Home& home, const std::string& name) {
  return std::format("{}/images/{}.json", home.tools(), hash_of(name));
}

}  // namespace

bool Containers::choose_cluster_engine() {
  const std::string& wanted = settings_.container_engine;
  const auto apptainer = find_program("apptainer") ? find_program("apptainer") : find_program("singularity");
  is_apptainer_ = apptainer && (wanted.empty() || wanted == "apptainer");
  is_pyxis_ = !is_apptainer_ &&
              (wanted == "pyxis" ||
               (wanted.empty() && find_program("srun") &&
                contains(run_program({"srun", "--help"}, caller_environment()).output, "--container-image")));
  if (runs_as_caller()) engine_ = is_apptainer_ ? *apptainer : "srun";
  return runs_as_caller() || wanted == "apptainer";
}

std::optional<Image> Containers::inspect_for_cluster(const std::string& name) {
  if (is_file_name(name)) {
    if (!exists(name)) bad_environment("the image file {} does not exist", name);
    return Image{.id = storage::signature_of(name).text,
                 .entrypoint = is_apptainer_ ? Strings{"/.singularity.d/runscript"} : Strings(),
                 .reference = name};
  }
  const std::string& digest = registries_.look_up(name).digest;
  const Json note = Json::parse(read_file_if_present(note_file(home_, name)).value_or(""), nullptr, false);
  const std::string known = text_at(note, "digest");
  if (known.empty() || (!digest.empty() && digest != known) ||
      (is_apptainer_ && !exists(image_file(home_, known))))
    return std::nullopt;
  const ImageName parts(name);
  const Json& config = member(note, "config");
  return Image{
      .id = known,
      .entrypoint = strings_at(config, "Entrypoint"),
      .command = strings_at(config, "Cmd"),
      .reference = is_apptainer_
                       ? image_file(home_, known)
                       : std::format("{}{}:{}", parts.registry == "docker.io" ? "" : parts.registry + "#",
                                     parts.repository, known),
      .working_folder = text_at(config, "WorkingDir")};
}

void Containers::fetch_for_cluster(const std::string& name) {
  if (inspect_for_cluster(name)) return;
  const Registries::Answer& answer = registries_.look_up(name);
  if (answer.digest.empty())
    bad_environment(
        "cannot pull the image {0}: {1}. Push it to a registry, or map it to an image file with --image "
        "{0}=/PATH",
        name, answer.problem);
  const std::string file = image_file(home_, answer.digest);
  make_folders(parent_of(file));
  if (is_apptainer_ && !exists(file)) {
    say_("pulling " + name);
    const ImageName parts(name);
    const std::string partial = file + "." + random_hex(8);
    Strings command{engine(), "pull", partial, std::format("docker://{}@{}", parts.untagged, answer.digest)};
    if (parts.is_on_loopback()) command.insert(command.begin() + 2, "--no-https");
    const Finished pulled = run_program(command, caller_environment(),
                                        [&](std::string_view line) { say_("  " + excerpt(line, 160)); });
    if (pulled.status != 0) bad_environment("cannot pull the image {}{}", name, pulled.complaint());
    fs::rename(partial, file);
  }
  publish_file(note_file(home_, name),
               dump({{"digest", answer.digest}, {"config", registries_.configuration(name)}}));
}

Strings Containers::cluster_command(launcher::Request& request, launcher::Process& process,
                                    const Image& image, const ContainerNeeds& needs) {
  for (const launcher::Cover& cover : process.guard.covers)
    process.mounts.push_back({cover.source, cover.view, true});
  std::vector<launcher::Mount> mounts = process.mounts;
  mounts.push_back({init_program(), container_init::kPath, true});
  std::ranges::stable_sort(mounts, {}, &launcher::Mount::target);
  for (const launcher::Mount& mount : mounts) {
    // Neither engine makes a mount point within another mount.
    const launcher::Mount* outer = launcher::innermost_mount(mounts, parent_of(mount.target));
    if (outer != nullptr && !outer->is_read_only && !request.staging.files.contains(mount.source) &&
        (is_folder(mount.source) || !exists(mount.source)))
      request.staging.folders.push_back(outer->source + mount.target.substr(outer->target.size()));
  }
  Strings argv;
  if (is_apptainer_) {
    argv = {engine(),
            "--quiet",
            "exec",
            "--containall",
            "--no-init",
            "--no-home",
            "--writable-tmpfs",
            "--workdir=" + request.scratch_folders.back(),
            "--pwd=" + (image.working_folder.empty() ? "/" : image.working_folder)};
    if (!needs.gpus.empty()) argv.emplace_back("--nv");
    for (const launcher::Mount& mount : mounts) argv.push_back(bind_option(mount));
  } else {
    Strings pairs;
    for (const auto& [source, target, is_read_only] : mounts) {
      if ((source + target).find_first_of(",:") != std::string::npos)
        bad_environment("Pyxis cannot mount a path with ',' or ':' in it, such as {}", source);
      pairs.push_back(std::format("{}:{}{}", source, target, is_read_only ? ":ro" : ""));
    }
    argv = {engine(),
            "--overlap",
            "--nodes=1",
            "--ntasks=1",
            "--nodelist=" + launcher::late_word("node"),
            "--unbuffered",
            "--mpi=none",
            "--no-container-mount-home",
            "--container-writable",
            "--container-image=" + image.reference,
            "--container-mounts=" + join(pairs, ",")};
  }
  argv.insert(argv.end(), settings_.container_arguments.begin(), settings_.container_arguments.end());
  if (is_apptainer_) argv.push_back(image.reference);
  argv.emplace_back(container_init::kPath);
  return argv;
}

}  // namespace cogway::targets::local
