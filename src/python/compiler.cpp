#include "python/compiler.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "python/users_environment.hpp"

namespace cogway::python {
namespace {

constexpr int kNoSdk = 3;  // The shim's exit status.
// The text that cogway_command_guard.py substitutes for the result of a skipped call.
constexpr std::string_view kSkippedResult = "cogway-skipped-result";

// The load guard writes executable wrappers there, and hardened hosts mount /tmp noexec.
fs::path find_executable_temp_directory() {
  for (const std::string& directory :
       {fs::temp_directory_path().string(), caller_variable("XDG_RUNTIME_DIR"), caller_variable("HOME")}) {
    struct statvfs mount{};
    if (statvfs(directory.c_str(), &mount) == 0 && (mount.f_flag & (ST_NOEXEC | ST_RDONLY)) == 0)
      return directory;
  }
  return fs::temp_directory_path();
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(find_executable_temp_directory() / "cogway-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) system_failure("create", path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path_); }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// The one that is named, the active environment's, then those that projects keep beside their files.
Strings users_interpreters(const std::string& file, const std::string& named) {
  Strings interpreters;
  if (!named.empty()) interpreters.push_back(interpreter_in(named));
  if (const auto active = find_program("python3")) interpreters.push_back(*active);
  for (const auto& folder : {parent_of(absolute_path(file, current_folder())), current_folder()}) {
    const std::string python = folder + "/.venv/bin/python3";
    if (exists(python) && std::ranges::find(interpreters, python) == interpreters.end())
      interpreters.push_back(python);
  }
  return interpreters;
}

// "1" or "2" if the code only works with that major version of the SDK.
std::string sdk_needed_by(const std::string& code) {
  constexpr std::array kOnlyInV1{"ContainerOp",
                                 "func_to_container_op",
                                 "create_component_from_func",
                                 "VolumeOp",
                                 "ResourceOp",
                                 "PipelineVolume",
                                 "PipelineParam",
                                 "@graph_component",
                                 "dsl.graph_component",
                                 "RUN_ID_PLACEHOLDER",
                                 "kfp.gcp",
                                 "kfp import gcp",
                                 "kfp.onprem",
                                 "kfp.aws",
                                 "kfp.v2.google",
                                 "add_pvolumes",
                                 "add_env_variable",
                                 "get_pipeline_conf",
                                 "max_cache_staleness"};
  const bool has_v2_components = contains(code, "dsl.component") || contains(code, "container_component");
  if (has_v2_components && !contains(code, "kfp.v2")) return "2";
  return std::ranges::any_of(kOnlyInV1, [&](const char* name) { return contains(code, name); }) ? "1" : "";
}

Requirements managed_sdk(const std::string& code) {
  const bool uses_googles = contains(code, "google_cloud_pipeline_components");
  if (sdk_needed_by(code) == "1") {
    // It imports distutils, which only setuptools has from Python 3.12 on.
    Strings packages{"kfp==1.8.22", "setuptools"};
    if (uses_googles) packages.emplace_back("google-cloud-pipeline-components<2");
    return {.installs = {packages}};
  }
  // These libraries accept only some SDK versions, so they choose.
  if (uses_googles) {
    return {.installs = {{"google-cloud-pipeline-components", "kfp>=2", "kfp-kubernetes"}}};
  }
  Strings packages{std::format("kfp=={}", kDefaultSdkVersion), "kfp-kubernetes"};
  if (contains(code, "aiplatform")) packages.emplace_back("google-cloud-aiplatform");
  return {.installs = {packages}};
}

}  // namespace

std::optional<PipelineReference> as_python_pipeline(const std::string& argument) {
  const std::string lower = lowercase(argument);
  if (lower.ends_with(".py")) return PipelineReference{argument, ""};
  const size_t split_at = lower.rfind(".py:");
  if (split_at == std::string::npos || exists(argument)) return std::nullopt;
  return PipelineReference{argument.substr(0, split_at + 3), argument.substr(split_at + 4)};
}

formats::Source compile(const PipelineReference& pipeline, Environments& environments,
                        const std::string& users_python, const LineHandler& say) {
  const std::string code = formats::read_users_file(pipeline.file);
  const TemporaryFolder folder;
  const std::string output = folder.path() + "/pipeline.yaml";
  const std::string skip_log = folder.path() + "/skipped.log";
  write_file(folder.path() + "/cogway_load_guard.py", embedded::load_guard_shim());
  write_file(folder.path() + "/cogway_library_guard.py", embedded::library_guard_shim());
  write_file(folder.path() + "/cogway_command_guard.py", embedded::command_guard_shim());
  const auto compile_with = [&](const std::string& python) {
    remove_tree(output + ".error");
    remove_tree(skip_log);
    return run_program({python, "-c", std::string(embedded::compile_shim()), pipeline.file, pipeline.name,
                        output, sdk_needed_by(code)},
                       caller_environment());
  };
  Finished finished{.status = kNoSdk};
  for (const auto& python : users_interpreters(pipeline.file, users_python)) {
    if (finished.status == kNoSdk) finished = compile_with(python);
  }
  if (finished.status == kNoSdk)
    finished = compile_with(environments.provide(managed_sdk(code)).folder + "/bin/python3");

  for (const auto& line : split(finished.output, '\n')) {
    if (line != kSkippedResult) say(line);
  }
  std::set<std::string> reported;
  for (const auto& call : split(read_file_if_present(skip_log).value_or(""), '\n')) {
    if (reported.insert(call).second)
      say(std::format("{}: skipped {}, since loading a pipeline submits and uploads nothing", pipeline.file,
                      call));
  }
  if (const auto complaint = read_file_if_present(output + ".error")) bad_input("{}", *complaint);
  if (finished.status != 0)
    bad_environment("{}: Python failed while compiling it{}", pipeline.file, finished.complaint());
  std::string compiled = read_file(output);
  if (contains(compiled, kSkippedResult))
    bad_input(
        "{}: the pipeline contains the result of a skipped call ({}). Make that value a pipeline parameter, "
        "or run the script with `cogway exec`",
        pipeline.file, join({reported.begin(), reported.end()}, ", "));
  return {pipeline.file + " (compiled)", std::move(compiled)};
}

}  // namespace cogway::python
