#include "targets/marked_secrets.hpp"

#include <set>

#include "base/secrets.hpp"

namespace cogway::targets {

std::string reveal_secrets(std::string text, const Settings& settings) {
  std::set<std::string> labels;
  find_secret_labels(text, labels);
  for (const auto& label : labels) {
    const auto source = settings.marked_secrets.find(label);
    if (source == settings.marked_secrets.end()) continue;
    if (const auto value = source->second.read())
      text = replace_all(text, secret_marker(label), trim(*value));
  }
  return text;
}

}  // namespace cogway::targets
