#include "python/interpreters.hpp"

#include <algorithm>
#include <map>

#include "base/process.hpp"

namespace cogway::python {
namespace {

constexpr int kOldestMinor = 7;

std::string variable_or(const std::string& name, const std::string& under_home) {
  const std::string value = caller_variable(name);
  return value.empty() ? caller_variable("HOME") + under_home : value;
}

std::map<int, std::string> find_interpreters() {
  Strings folders = split(caller_variable("PATH"), ':');
  for (const auto& collection : {variable_or("PYENV_ROOT", "/.pyenv") + "/versions",
                                 variable_or("UV_PYTHON_INSTALL_DIR", "/.local/share/uv/python")}) {
    for (const auto& version : list_folder(collection))
      folders.push_back(collection + "/" + version + "/bin");
  }
  std::map<int, std::string> found;
  for (const auto& folder : folders) {
    // A version manager's shims exist for every version, but only work for the selected one.
    if (folder.ends_with("/shims")) continue;
    for (const auto& name : list_folder(folder)) {
      std::string_view rest = name;
      const auto minor = consume(rest, "python3.") ? parse_integer(rest) : std::nullopt;
      if (minor >= kOldestMinor && minor < 100 && exists(folder + "/" + name)) {
        found.emplace(*minor, fs::canonical(folder + "/" + name));
      }
    }
  }
  return found;
}

}  // namespace

std::vector<Interpreter> list_interpreters(int minor) {
  static const auto installed = find_interpreters();
  std::vector<Interpreter> interpreters;
  interpreters.reserve(installed.size());
  for (const auto& [version, path] : installed) interpreters.emplace_back(version, path);
  std::ranges::sort(interpreters, {}, [&](const Interpreter& interpreter) {
    return std::pair(std::abs(interpreter.minor - minor), -interpreter.minor);
  });
  return interpreters;
}

std::optional<Interpreter> nearest_interpreter(int minor) {
  const auto interpreters = list_interpreters(minor);
  return interpreters.empty() ? std::nullopt : std::optional(interpreters.front());
}

bool is_stock_image(std::string_view image) {
  for (const auto* registry :
       {"docker.io/", "index.docker.io/", "public.ecr.aws/docker/", "mirror.gcr.io/"}) {
    consume(image, registry);
  }
  consume(image, "library/");
  return image.substr(0, image.find_first_of(":@")) == "python";
}

int minor_version_of(std::string_view image) {
  image.remove_prefix(image.rfind('/') + 1);
  if (!consume(image, "python:3.") && !consume(image, "python-3")) return 0;
  const auto minor = parse_integer(image.substr(0, image.find_first_not_of("0123456789")));
  return minor && *minor < 100 ? static_cast<int>(*minor) : 0;
}

}  // namespace cogway::python
