#include "runner/pipeline_secrets.hpp"

#include <pwd.h>
#include <unistd.h>

#include "base/secret_values.hpp"
#include "base/secrets.hpp"
#include "targets/marked_secrets.hpp"

namespace cogway::runner {
namespace {

std::string user_name() {
  if (std::string name = caller_variable("USER"); !name.empty()) return name;
  const passwd* entry = getpwuid(getuid());
  return entry != nullptr ? entry->pw_name : "";
}

}  // namespace

bool is_credential_variable(const std::string& name, const std::string& value) {
  return looks_like_secret(name, value) || !find_embedded_credentials(value).empty();
}

Json without_secret_values(Json options, const SecretPredicate& is_secret) {
  if (!member(options, "env").is_array()) return options;
  for (Json& entry : options["env"]) {
    const std::string assignment = text_of(entry);
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) continue;
    const std::string name(trim(assignment.substr(0, equals)));
    const std::string value = assignment.substr(equals + 1);
    if (!is_secret(name, value)) continue;
    // A step's HTTPS_PROXY or PIP_INDEX_URL must not redirect Cogway's own requests.
    const bool is_url = contains(value, "://");
    unsetenv(get_held_variable(name).c_str());
    setenv((is_url ? get_held_variable(name) : name).c_str(), value.c_str(), 1);
    entry = name;
  }
  return options;
}

std::string get_held_variable(const std::string& name) {
  return "COGWAY_HELD_" + name;
}

formats::Caller caller_of(const store::Run& run, const targets::Settings& settings) {
  formats::Caller caller{.folder = run.folder, .user = user_name()};
  for (const auto& [name, source] : settings.variables) {
    const std::string value = source.read().value_or("");
    if (looks_like_secret(name, targets::reveal_secrets(value, settings))) {
      caller.secrets.insert(name);
    } else {
      caller.variables[name] = value;
    }
  }
  for (const auto& entry : settings.secrets) caller.secrets.insert(entry.first);
  return caller;
}

}  // namespace cogway::runner
