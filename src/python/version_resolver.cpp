#include "python/version_resolver.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace cogway::python {
namespace {

// A requirements file of the unpinned requirements and the index options. Empty if all are pinned.
std::string list_unpinned_requirements(const Installs& installs, const Pins& pins) {
  std::string options;
  std::string requirements;
  for (const Strings& install : installs) {
    for (size_t i = 0; i < install.size(); ++i) {
      const std::string argument = pinned(install[i], pins);
      if (argument.starts_with("--") && (argument.ends_with("index-url") || argument == "--trusted-host")) {
        const std::string option = ++i < install.size() ? std::format("{} {}\n", argument, install[i]) : "";
        if (!options.contains(option)) options += option;  // Each install repeats them.
        continue;
      }
      const std::string specifier = argument.substr(0, argument.find(';'));
      const bool is_pinned =
          (specifier.contains("==") && !specifier.contains('*')) || specifier.contains('@');
      // The SDK adds typing-extensions for Pythons before 3.9.
      if (!is_pinned && !package_of(argument).empty() && !argument.starts_with("typing-extensions>=3.7.4"))
        requirements += argument + "\n";
    }
  }
  return requirements.empty() ? "" : options + requirements;
}

}  // namespace

std::optional<std::string> VersionResolver::resolve_versions(const Installs& installs, const Pins& pins,
                                                             int minor) {
  const std::string requirements = list_unpinned_requirements(installs, pins);
  if (requirements.empty()) return "";
  const auto [entry, is_new] = results_.try_emplace({requirements, minor});
  if (!is_new) return entry->second;
  say_("asking the package index for the versions that unpinned packages get in their container");
  const std::string path = std::format("{}/requirements-{}.in", tools_directory_, random_hex(8));
  Strings arguments{"pip",         "compile",       "--quiet",   "--no-deps",
                    "--no-header", "--no-annotate", "--refresh", path};
  if (minor != 0) arguments.push_back(std::format("--python-version=3.{}", minor));
  try {
    const Uv& uv = uv_ ? *uv_ : uv_.emplace(tools_directory_, say_);
    write_file(path, requirements, 0600);
    if (const Finished resolved = uv.run(arguments); resolved.status == 0)
      entry->second = join(split(resolved.output, '\n'), " ");
  } catch (const Error&) {
    entry->second.reset();
  }
  remove_tree(path);
  return entry->second;
}

}  // namespace cogway::python
