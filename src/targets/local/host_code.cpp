#include "targets/local/host_code.hpp"

#include <algorithm>

#include "targets/local/observation_scope.hpp"

namespace cogway::targets::local {
namespace {

using plan::Job;

// The element of the host's command at `position`, if it has no holes.
std::string word_of(const Job& job, const Runtime& runtime, size_t position) {
  const auto& command = job.program().command;
  if (runtime.skips_preamble) position += python::kPreambleLength;
  return position < command.size() && command[position].text.is_literal() ? command[position].text.fill({})
                                                                          : "";
}

}  // namespace

std::optional<std::string> HostCode::find(const std::string& name, const Job& job, const Runtime& runtime) {
  const std::pair key{name, runtime.folder};
  if (!programs_.contains(key)) {
    const bool is_in_folder =
        !runtime.folder.empty() && name.starts_with('/') && exists(runtime.folder + name);
    programs_[key] = find_program(is_in_folder ? runtime.folder + name : name,
                                  search_path_of(job.program(), runtime, nullptr, home_),
                                  runtime.folder.empty() ? "/nonexistent" : runtime.folder);
  }
  return programs_[key];
}

void HostCode::require_program(const Job& job, const Runtime& runtime) {
  if (!runtime.folder.empty() && !is_folder(runtime.folder)) {
    bad_environment("the image {} is mapped to {}, which is not a folder", runtime.image, runtime.folder);
  }
  if (job.program().uses_entrypoint && !runtime.folder.empty() && exists(runtime.folder + "/entrypoint"))
    return;
  const std::string name = word_of(job, runtime, 0);
  const auto sets_path = [](const auto& variable) { return variable.first == "PATH"; };
  const bool is_unknowable = name.empty() || runtime.requirements || settings_.variables.contains("PATH") ||
                             std::ranges::any_of(job.program().environment, sets_path);
  if (!job.program().command.empty() && (is_unknowable || find(name, job, runtime))) return;
  bad_environment(
      "{0} is not on this machine. Install it, run the step in its image, or map the image to a folder "
      "that has "
      "it with --image {1}=host:FOLDER",
      job.program().uses_entrypoint ? "the image's `entrypoint`" : "the program " + excerpt(name),
      runtime.image);
}

void HostCode::identify_folder(const std::string& part, const std::string& folder, Identity& identity) {
  identity.parts[part] =
      "#" + digest_of_(folder, {.left_out = {home_.root(), settings_.root}, .is_code = true});
  identity.can_change = true;
}

void HostCode::identify(const Job& job, const Runtime& runtime, Identity& identity) {
  if (!runtime.folder.empty()) identity.parts[kMappedDirectoryPart] = runtime.folder;
  if (!runtime.folder.empty() && !is_observed(job, settings_))
    identify_folder("folder", runtime.folder, identity);
  if (runtime.wrapping.is_python()) return;
  const std::string name = word_of(job, runtime, 0);
  // An environment that was only made for a Python script vouches for it. One from the settings is given to
  // any program.
  const bool is_from_settings =
      runtime.uses_users_python || (runtime.requirements && !runtime.requirements->listed.empty());
  const bool is_vouched_for =
      is_from_settings ? name.starts_with("python") : runtime.requirements.has_value();
  if (const auto program = find(name, job, runtime); program && !is_vouched_for) {
    // A system's own programs do not change in the middle of a run.
    const bool is_systems = program->starts_with("/usr/") || program->starts_with("/bin/");
    std::string& digest = program_digests_[*program];
    if (digest.empty() || !is_systems) digest = digest_of_(*program, {});
    identity.parts["program"] = "#" + digest;
    identity.can_change = identity.can_change || !is_systems;
  }
  for (size_t position = 1; position <= 2; ++position) {
    const std::string script = word_of(job, runtime, position);
    if (!script.starts_with('/') || !(script.ends_with(".py") || script.ends_with(".sh")) || !exists(script))
      continue;
    identity.parts["script " + script] = "#" + digest_of_(script, {});
    identity.can_change = true;
  }
}

}  // namespace cogway::targets::local
