#include "targets/local/runtime.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "python/interpreters.hpp"
#include "targets/search_path.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::local {
namespace {

bool is_name_character(char c) {
  return static_cast<unsigned char>(c) >= 0x80 || std::isalnum(c) != 0 || contains("._-+@", {&c, 1});
}

python::Requirements requirements_of(const python::Wrapping& wrapping, const std::string& image) {
  python::Requirements requirements{python::minor_version_of(image),
                                    wrapping.installs.value_or(python::Installs())};
  const auto installs_sdk = [](const Strings& install) {
    return std::ranges::any_of(
        install, [](const std::string& word) { return contains(word, "kfp") || contains(word, "kubeflow"); });
  };
  // A component that counts on its image for the SDK still needs one on the host.
  if (!wrapping.executor.empty() && std::ranges::none_of(requirements.installs, installs_sdk)) {
    requirements.installs.push_back({std::format("kfp=={}", python::kDefaultSdkVersion), "--no-deps"});
  }
  return requirements;
}

bool has_word(std::string_view text, std::string_view word) {
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if (end == text.size() || std::isalpha(static_cast<unsigned char>(text[end])) == 0) return true;
  }
  return false;
}

void read_command(const plan::Program& program, Runtime& runtime) {
  const auto read = [&](const plan::Text& text) {
    for (const auto& piece : text.pieces) {
      const auto* literal = std::get_if<std::string>(&piece);
      if (literal == nullptr) continue;
      runtime.runs_pip = runtime.runs_pip || has_word(*literal, "pip");
      find_tmp_names(*literal, runtime.tmp_names);
    }
  };
  for (size_t i = runtime.skips_preamble ? python::kPreambleLength : 0; i < program.command.size(); ++i) {
    program.command[i].visit(read);
  }
}

// A folder with one program in it.
std::string shim(const store::Home& home, const std::string& name, std::string_view script) {
  const std::string folder = home.tools() + "/" + name + "-shim";
  if (!exists(folder + "/" + name)) {
    make_folders(folder);
    publish_file(folder + "/" + name, script, 0755);
  }
  return make_search_path_entry(folder);
}

// Scripts put sudo before much that works without it, such as making a folder under /.
constexpr std::string_view kSudo = R"(#!/bin/sh
while :; do
  case $1 in -u | -g) shift 2 ;; -*) shift ;; *) exec env "$@" ;; esac
done
)";

}  // namespace

std::string search_path_of(const plan::Program& program, const Runtime& runtime,
                           const python::VirtualEnvironment* environment, const store::Home& home) {
  Strings folders;
  if (environment != nullptr) folders.push_back(make_search_path_entry(environment->folder) + "/bin");
  // There the folder stands for the machine, whose own pip or python a script must get.
  if (!runtime.folder.empty())
    folders.insert(program.wants_own_machine ? folders.begin() : folders.end(),
                   search_path_in(runtime.folder));
  if (program.wants_own_machine) folders.push_back(shim(home, "sudo", kSudo));
  folders.push_back(caller_variable("PATH"));
  // Images have `python`; some hosts only have `python3`.
  static const bool lacks_python = !find_program("python") && find_program("python3");
  if (lacks_python) folders.push_back(shim(home, "python", "#!/bin/sh\nexec python3 \"$@\"\n"));
  return join(folders, ":");
}

void find_tmp_names(std::string_view text, std::set<std::string>& names) {
  for (size_t at = text.find("/tmp"); at != std::string_view::npos; at = text.find("/tmp", at + 1)) {
    std::string_view rest = text.substr(at + 4);
    if (at > 0 && is_name_character(text[at - 1])) continue;
    if (!consume(rest, "/") && !rest.empty() && is_name_character(rest.front())) continue;
    names.emplace(rest.begin(), std::ranges::find_if_not(rest, is_name_character));
  }
}

std::string search_path_in(const std::string& folder) {
  return std::format("{0}/.venv/bin:{0}/bin:{0}", make_search_path_entry(folder));
}

Runtime choose_runtime(const plan::Program& program, const std::string& image, const Settings& settings) {
  Runtime runtime{.image = mapped_image(image, settings), .wrapping = python::recognise(program)};
  runtime.needs_bucket_uris = python::needs_bucket_uris(runtime.wrapping, settings.pins);
  const bool is_stock = python::is_stock_image(runtime.image);
  if (runtime.image.starts_with("host:")) {
    runtime.folder = runtime.image.substr(5);
    runtime.image = image;
  } else if (settings.runtime != RuntimeChoice::Host && runtime.image != plan::kDefaultImage) {
    runtime.is_container =
        settings.runtime == RuntimeChoice::Container || !is_stock || !runtime.wrapping.is_python();
  }
  if (runtime.is_container) return runtime;

  const bool has_own_python =
      !runtime.folder.empty() && find_program("python3", search_path_in(runtime.folder));
  if (!has_own_python && (runtime.wrapping.is_python() || (is_stock && program.mentions("python")))) {
    runtime.requirements = requirements_of(runtime.wrapping, runtime.image);
  }
  runtime.skips_preamble = runtime.wrapping.installs.has_value();
  read_command(program, runtime);
  if (program.wants_own_machine && !has_own_python) {
    runtime.requirements = {.minor = is_stock ? python::minor_version_of(runtime.image) : 0};
    // SkyPilot's machines come with uv.
    const auto calls_uv = [](const auto& variable) { return variable.second.mentions("uv "); };
    if (std::ranges::any_of(program.environment, calls_uv) && !find_program("uv"))
      runtime.requirements->installs = {{"uv"}};
    runtime.runs_pip = true;
  }
  if (has_own_python) return runtime;
  runtime.uses_users_python = !settings.python.empty();
  // A component on a stock image has said all that it needs.
  const bool is_complete = is_stock && runtime.wrapping.is_python();
  if (runtime.uses_users_python || (!is_complete && !settings.requirements.empty())) {
    if (!runtime.requirements) runtime.requirements.emplace();
    if (!is_complete) runtime.requirements->listed = settings.requirements;
  }
  return runtime;
}

}  // namespace cogway::targets::local
