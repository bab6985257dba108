#include "launcher/words.hpp"

#include "base/error.hpp"

namespace cogway::launcher {

std::string expand_variables(std::string_view text, const Environment& variables) {
  std::string result;
  size_t close = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (close <= at) close = text.find(')', at + 1);
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("$(") && close != std::string_view::npos) {
      const auto known = variables.find(std::string(text.substr(at + 2, close - at - 2)));
      result += known != variables.end() ? known->second : text.substr(at, close + 1 - at);
      at = close;
    } else {
      result += text[rest.starts_with("$$") ? ++at : at];
    }
  }
  return result;
}

void expand_and_reveal(Process& process, const Words& words) {
  Environment& variables = process.environment;
  if (words.expands) {
    for (const auto& name : words.expanded_variables)
      variables[name] = expand_variables(variables[name], variables);
    for (auto& argument : process.argv) argument = expand_variables(argument, variables);
  }
  for (const auto& [marker, value] : words.marked) {
    const std::string quoted = dump(value);
    for (auto& argument : process.argv)
      argument = replace_all(argument, marker,
                             argument.starts_with("{\"") ? quoted.substr(1, quoted.size() - 2) : value);
    for (auto& entry : variables) entry.second = replace_all(entry.second, marker, value);
  }
}

void check_arguments(const Process& process) {
  for (const auto& argument : process.argv) {
    if (argument.size() >= kLongestArgument) {
      bad_input("the argument '{}' has {} bytes, past Linux's limit of 128 KiB. Pass it as an artifact",
                excerpt(argument, 30), argument.size());
    }
    if (argument.contains('\0')) bad_input("the argument '{}' holds a NUL character", excerpt(argument));
  }
  for (const auto& [name, value] : process.environment) {
    if (value.contains('\0')) bad_input("the variable {} holds a NUL character", name);
  }
}

}  // namespace cogway::launcher
