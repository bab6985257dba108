#include "python/uv.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/error.hpp"

namespace cogway::python {
namespace {

std::string install_uv(const std::string& tools_folder, const LineHandler& say) {
  const std::string folder = tools_folder + "/uv";
  std::string program = folder + "/bin/uv";
  const Fd lock = open_file(folder + ".lock", O_RDWR | O_CREAT);
  wait_for_lock(lock);
  if (exists(program)) return program;

  constexpr std::string_view kFix = "Install uv (https://docs.astral.sh/uv/) and put it on PATH";
  if (!find_program("python3"))
    bad_environment("Python steps need uv, and there is no python3 to get it with. {}", kFix);
  say("installing uv, once");
  const std::string draft = folder + ".draft";
  remove_tree(draft);
  const auto environment = caller_environment();
  const auto install_with = [&](const std::string& python) {
    return run_program(
        {python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", draft + "/uv", "uv"},
        environment);
  };
  Finished installed = install_with("python3");
  // Some systems ship Python without pip, but with what a new environment needs to have one.
  if (installed.status != 0 &&
      run_program({"python3", "-m", "venv", draft + "/venv"}, environment).status == 0) {
    installed = install_with(draft + "/venv/bin/python");
  }
  if (installed.status != 0) bad_environment("pip could not install uv. {}{}", kFix, installed.complaint());
  remove_tree(folder);
  fs::rename(draft + "/uv", folder);
  remove_tree(draft);
  return program;
}

// uv reads neither pip's files nor its variables, and those are where companies name their index.
void adopt_pip_settings(Environment& environment) {
  const std::map<std::string, std::string> names{
      {"index-url", "UV_INDEX_URL"},   {"extra-index-url", "UV_EXTRA_INDEX_URL"},
      {"find-links", "UV_FIND_LINKS"}, {"trusted-host", "UV_INSECURE_HOST"},
      {"cert", "SSL_CERT_FILE"},       {"no-index", "UV_OFFLINE"}};
  std::map<std::string, std::string> settings;
  if (find_program("python3")) {
    for (const auto& line :
         split(run_program({"python3", "-m", "pip", "config", "list"}, environment).output, '\n')) {
      const size_t dot = line.find('.');
      const size_t equals = line.find("='");
      const bool applies = line.starts_with("global.") || line.starts_with("install.");
      if (applies && equals != std::string::npos) {
        settings[line.substr(dot + 1, equals - dot - 1)] =
            replace_all(line.substr(equals + 2, line.size() - equals - 3), "\\n", " ");
      }
    }
  }
  for (const auto& [setting, variable] : names) {
    std::string pip_variable = "PIP_" + replace_all(setting, "-", "_");
    std::ranges::transform(pip_variable, pip_variable.begin(), toupper);
    Strings values =
        split(environment.contains(pip_variable) ? environment[pip_variable] : settings[setting], ' ');
    const bool is_links = setting == "find-links";
    // pip passes over a folder that is not there, where uv would fail.
    if (is_links)
      std::erase_if(values, [](const auto& place) { return !contains(place, "://") && !exists(place); });
    if (!values.empty()) environment.emplace(variable, join(values, is_links ? "," : " "));
  }
}

}  // namespace

std::optional<std::string> find_uv(const std::string& tools_folder) {
  // pip puts the wheel's uv beside Cogway, in a folder that under pipx is not on PATH.
  std::error_code no_proc;
  const std::string beside = fs::read_symlink("/proc/self/exe", no_proc).parent_path();
  return find_program("uv", std::format("{0}:{1}:{2}/.local/bin:{2}/.cargo/bin:{3}/uv/bin", beside,
                                        caller_variable("PATH"), caller_variable("HOME"), tools_folder));
}

Uv::Uv(const std::string& tools_folder, const LineHandler& say) : environment_(caller_environment()) {
  const auto found = find_uv(tools_folder);
  program_ = found ? *found : install_uv(tools_folder, say);
  adopt_pip_settings(environment_);
  // These would point uv at the user's own Python.
  for (const auto* name : {"VIRTUAL_ENV", "CONDA_PREFIX", "UV_SYSTEM_PYTHON", "UV_PYTHON", "PYTHONPATH"})
    environment_.erase(name);
  environment_.emplace("UV_INDEX_STRATEGY", "unsafe-best-match");  // As pip would choose.
  environment_["NO_COLOR"] = "1";
}

Finished Uv::run(Strings arguments, const LineHandler& on_line) const {
  // From the root, so that the settings of a project that Cogway happens to be started in do not apply.
  arguments.insert(arguments.begin(), {program_, "--directory", "/"});
  return run_program(arguments, environment_, on_line);
}

}  // namespace cogway::python
