#include "python/users_environment.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "targets/settings.hpp"

namespace cogway::python {

std::string interpreter_in(const std::string& path) {
  std::string python = is_folder(path) ? path + "/bin/python3" : parent_of(path) + "/python3";
  // Steps call `python3`, and find it through PATH.
  std::error_code ignored;
  if (!exists(python) || !python.ends_with("/bin/python3") ||
      (!is_folder(path) && !path.ends_with("/python") && !fs::equivalent(path, python, ignored))) {
    bad_environment(
        "python: {} is not a Python environment. Give a folder that has bin/python3, such as a virtual or "
        "conda environment",
        path);
  }
  return python;
}

UsersEnvironment::UsersEnvironment(const std::string& path) {
  const std::string python = interpreter_in(path);
  const Finished told = run_program({python, "-I", "-c", std::string(embedded::describe_shim())},
                                    {{"LD_LIBRARY_PATH", caller_variable("LD_LIBRARY_PATH")}});
  const Json facts = Json::parse(told.output, nullptr, false);
  if (told.status != 0 || !facts.is_object())
    bad_environment("{} does not work, or is older than 3.8{}", python, told.complaint());
  folder = parent_of(parent_of(python));
  interpreter = fs::canonical(python);
  minor = static_cast<int>(parse_integer(split(text_of(facts["python"]), '.').at(1)).value_or(0));
  for (const auto& [name, version] : facts["versions"].items())
    versions[targets::normalised_package(name)] = text_of(version);
  sources = facts["sources"].get<Strings>();
  digest = hash_of(dump({facts["python"], versions, facts["records"]}));
}

void UsersEnvironment::compare(const Requirements& requirements, const Pins& pins, const std::string& step,
                               Findings& findings) const {
  Strings missing;
  for (const auto& install : requirements.installs) {
    bool is_options_value = false;
    for (const auto& word : install) {
      const std::string wanted = pinned(word, pins);
      const std::string name =
          std::exchange(is_options_value, word == "--trusted-host") ? "" : package_of(wanted);
      // Whether one with a condition is needed here takes Python to tell.
      if (name.empty() || contains(wanted, ";")) continue;
      const auto found = versions.find(name);
      const size_t equals = wanted.find("==");
      if (found == versions.end()) {
        missing.push_back(shell_quote(wanted));
      } else if (equals != std::string::npos && !contains(wanted, "*") &&
                 trim(wanted.substr(equals + 2)) != found->second.substr(0, found->second.find('+'))) {
        findings.note(
            Blame::Environment, step,
            std::format("{} has {} {}, which stands in for {}", folder, name, found->second, wanted));
      }
    }
  }
  if (missing.empty()) return;
  findings.attempt(step, [&] {
    bad_environment("{0} lacks packages that the step needs. Add them: {0}/bin/python3 -m pip install {1}",
                    folder, join(missing, " "));
  });
}

}  // namespace cogway::python
