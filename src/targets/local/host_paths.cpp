#include "targets/local/host_paths.hpp"

#include <algorithm>

#include "targets/local/host.hpp"

namespace cogway::targets::local {

void HostPaths::add(const std::string& working_folder, const std::string& home) {
  const std::string& folder = footing_.runtime.folder;
  Strings& argv = process_.argv;
  if (job_.program().uses_entrypoint && !folder.empty() && exists(folder + "/entrypoint"))
    argv.insert(argv.begin(), folder + "/entrypoint");
  if (argv.empty()) bad_input("it has no command, and its image's entrypoint cannot run on the host");
  process_.guard.writable.insert(process_.guard.writable.end(), {home_ = home, draft_.scratch.temporary});
  process_.working_folder = folder.empty() ? home : folder;
  if (needs_own_tmp()) add_own_tmp();
  for (const auto& word : argv) add_from_mapped_folder(word);
  if (!working_folder.empty()) {
    const std::string& path = process_.working_folder = absolute_path(working_folder, "/");
    add_from_mapped_folder(path);
    if (const launcher::Mount* mount = launcher::innermost_mount(process_.mounts, path);
        mount != nullptr ? !exists(mount->source + path.substr(mount->target.size())) : !exists(path))
      view_.mount_empty(path);
  }
  if (!job_.program().host_names.empty()) add_host_names();
}

// The image's /src/train.py is FOLDER/src/train.py.
void HostPaths::add_from_mapped_folder(const std::string& path) {
  const std::string& folder = footing_.runtime.folder;
  if (folder.empty() || !path.starts_with('/') || contains(path, "/..") || !exists(folder + path)) return;
  for (size_t end = path.find('/', 1);; end = path.find('/', end + 1)) {
    const std::string part = path.substr(0, end);
    if (!exists(part) || (end == std::string::npos && !is_folder(part))) {
      view_.mount(folder + part, part);
      return;
    }
    if (end == std::string::npos) return;
  }
}

// Steps that were written for containers take /tmp for their own, and would overwrite each other there.
bool HostPaths::needs_own_tmp() const {
  const plan::Program& program = job_.program();
  if (program.wants_own_machine || !program.fixed_inputs.empty() || !program.fixed_outputs.empty())
    return true;
  const auto is_new = [](const std::string& name) { return name.empty() || !exists("/tmp/" + name); };
  return std::ranges::any_of(footing_.runtime.tmp_names, is_new) && has_bubblewrap();
}

// What the step is pointed to under the real /tmp stays visible.
void HostPaths::add_own_tmp() {
  const plan::Program& program = job_.program();
  Environment& variables = process_.environment;
  variables["TMPDIR"] = "/tmp";
  std::set<std::string> names;
  const std::string interpreter = footing_.environment == nullptr ? "" : footing_.environment->interpreter;
  const Strings needed{footing_.runtime.folder, draft_.settings.root, draft_.home.root()};
  for (const auto& path : needed) find_tmp_names(path, names);
  for (const auto& path : {process_.working_folder, interpreter}) find_tmp_names(path, names);
  for (const auto& [name, value] : variables) {
    if (!program.wants_own_machine || inherited_variables(false).contains(name)) find_tmp_names(value, names);
  }
  for (const auto& argument : program.wants_own_machine ? Strings() : process_.argv)
    find_tmp_names(argument, names);
  std::set<std::string> own_names;
  for (const auto* paths : {&program.fixed_inputs, &program.fixed_outputs}) {
    for (const auto& fixed : *paths) find_tmp_names(fixed.path.fill(job_.filler()), own_names);
  }
  view_.mount_empty("/tmp");
  for (const auto& name : names) {
    const std::string path = "/tmp/" + name;
    if (name.find_first_not_of('.') != std::string::npos && !own_names.contains(name) && exists(path))
      view_.mount(path, path, program.wants_own_machine);
  }
  if (!program.wants_own_machine) return;
  view_.mount_empty("/var/tmp");
  for (const auto& path : needed) {
    if (path.starts_with("/var/tmp/") && exists(path)) view_.mount(path, path, true);
  }
  // All else is read-only.
  for (const auto& folder : process_.guard.writable) view_.mount(folder, folder);
  if (footing_.environment != nullptr && draft_.can_guard())
    view_.mount(footing_.environment->folder, footing_.environment->folder);
}

void HostPaths::add_host_names() {
  const std::string hosts = draft_.new_path("hosts");
  draft_.request.staging.files[hosts] =
      std::format("{}\n127.0.0.1 {}\n", read_file_if_present("/etc/hosts").value_or(""),
                  join(job_.program().host_names, "\n127.0.0.1 "));
  view_.mount(hosts, "/etc/hosts", true);
}

void HostPaths::wrap() {
  if (process_.mounts.empty()) return;
  Sandbox sandbox{.backing = draft_.new_path("root"), .protects_system = job_.program().wants_own_machine};
  std::vector<launcher::Output*> fixed;
  for (auto& output : draft_.request.outputs) {
    if (job_.rank > 0 || output.fixed_path.empty()) continue;
    output.found_at = absolute_path(output.fixed_path, process_.working_folder);
    if (is_inside(output.found_at, home_)) continue;
    sandbox.outputs.push_back(output.found_at);
    fixed.push_back(&output);
  }
  const Strings places = wrap_in_mounts(process_, sandbox, draft_.request.staging);
  for (size_t i = 0; i < fixed.size(); ++i) fixed[i]->found_at = places[i];
}

}  // namespace cogway::targets::local
