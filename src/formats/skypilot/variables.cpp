#include <algorithm>
#include <cctype>

#include "base/files.hpp"
#include "base/secrets.hpp"
#include "formats/skypilot/task.hpp"

namespace cogway::formats::skypilot {
namespace {

size_t name_length(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text.front())) != 0) return 0;
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return static_cast<size_t>(std::ranges::find_if_not(text, is_in_name) - text.begin());
}

// As Python prints what PyYAML has read.
std::string python_text(const Node& value) {
  if (value.json().is_structured()) value.fail("a variable needs a single value. Put this one in quotes");
  if (value.json().is_boolean()) return value.boolean() ? "True" : "False";
  return text_of(value.json());
}

void check_name(const std::string& name, const Node& place) {
  if (name.empty() || name_length(name) != name.size())
    place.fail("'{}' cannot name a variable. Use letters, digits and '_', and no digit first", excerpt(name));
}

void require_secret(TaskFile& file, const std::string& name, const Node& place) {
  check_name(name, place);
  file.variables[name] = secret_marker(name);
  file.plan.secrets.insert(name);
}

void note_near_misses(const TaskFile& file) {
  for (const auto& [given, value] : file.caller.variables) {
    if (file.node["envs"].json().contains(given)) continue;
    for (const auto& [declared, fallback] : file.variables) {
      const bool starts_alike = lowercase(declared.substr(0, 3)) == lowercase(given.substr(0, 3));
      if (starts_alike && !file.caller.variables.contains(declared) &&
          suggest(given, {declared}).starts_with("Did you mean"))
        file.note(std::format("{} is given, but the task's own variable is {}, which keeps its value", given,
                              declared));
    }
  }
}

}  // namespace

std::string TaskFile::expand(std::string_view text) const {
  std::string result;
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    std::string_view rest = text;
    const bool is_braced = consume(rest, "{");
    const auto known = variables.find(std::string(rest.substr(0, name_length(rest))));
    rest.remove_prefix(name_length(rest));
    if (known == variables.end() || (is_braced && !consume(rest, "}"))) {
      result += '$';
      continue;
    }
    result += known->second;
    text = rest;
    if (result.size() > kMaxFileBytes)
      node.fail("a value grows past the limit of {} MiB", kMaxFileBytes >> 20U);
  }
  return result += text;
}

void read_variables(TaskFile& file, plan::Program& program) {
  const Caller& caller = file.caller;
  Strings missing;
  for (const auto& [name, value] : file.node["envs"].entries()) {
    check_name(name, value);
    if (value) file.variables[name] = python_text(value);
    if (!value && !caller.variables.contains(name) && !caller.secrets.contains(name) && caller.is_known)
      missing.push_back(name);
  }
  if (!missing.empty()) {
    file.node["envs"][missing.front()].fail("{} no value. Pass --env {}=VALUE",
                                            join(missing, " and ") + (missing.size() == 1 ? " has" : " have"),
                                            join(missing, "=VALUE --env "));
  }
  note_near_misses(file);
  for (const auto* field : {"secrets", "managed_secrets"}) {
    const Node secrets = file.node[field];
    if (secrets.json().is_array()) {
      for (const auto& entry : secrets.elements()) {
        const std::string name = entry.required_string();
        require_secret(file, name.substr(name.rfind(':') + 1), entry);
      }
      continue;
    }
    for (const auto& [name, value] : secrets.entries()) {
      check_name(name, value);
      if (value) {
        file.variables[name] = python_text(value);
      } else {
        require_secret(file, name, value);
      }
    }
  }
  // A secret stays one, however its value is given.
  const auto is_replaced = [&](const std::string& name) {
    std::set<std::string> labels;
    if (file.variables.contains(name)) find_secret_labels(file.variables.at(name), labels);
    return caller.variables.contains(name) && labels.empty();
  };
  for (const auto& [name, value] : file.variables) {
    if (!is_replaced(name)) program.environment.emplace_back(name, plan::Text::literal(value));
  }
  for (const auto& [name, value] : caller.variables) {
    if (is_replaced(name)) file.variables[name] = value;
  }
  for (const auto& name : caller.secrets) file.variables[name] = secret_marker(name);
}

}  // namespace cogway::formats::skypilot
