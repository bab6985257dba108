#include "formats/embedded_credentials.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/secret_values.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace cogway::formats {
namespace {

constexpr size_t kMaxEmbeddedCredentials = 256;

std::string escape_for_json(const std::string& text) {
  const std::string quoted = dump(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

void visit_strings(Json& json, const std::string& name,
                   const std::function<void(const std::string& name, std::string& text)>& visit) {
  if (json.is_string()) visit(name, json.get_ref<std::string&>());
  if (!json.is_structured()) return;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    const bool is_named_value =
        json.is_object() && entry.key() == "value" && member(json, "name").is_string();
    visit_strings(*entry,
                  is_named_value     ? text_of(json["name"])
                  : json.is_object() ? entry.key()
                                     : name,
                  visit);
  }
}

void apply_replacements(std::string& text, const Replacements& replacements) {
  std::vector<const Replacements::value_type*> sorted;
  for (const auto& replacement : replacements) sorted.push_back(&replacement);
  std::ranges::stable_sort(sorted, std::greater(), [](const auto* entry) { return entry->first.size(); });
  for (const auto* entry : sorted)
    text = replace_all(replace_all(text, entry->first, entry->second), escape_for_json(entry->first),
                       entry->second);
}

bool apply_replacements(Source& source, const Replacements& replacements) {
  // Parsing is slow for a large pipeline, and most have nothing to replace.
  const auto occurs = [&](const auto& replacement) {
    return contains(source.text, replacement.first) ||
           contains(source.text, escape_for_json(replacement.first));
  };
  if (std::ranges::none_of(replacements, occurs)) return false;
  Document document(source.name, source.text, Scalars::PyYaml);
  Strings documents;
  for (Json& root : document.roots()) {
    visit_strings(root, "", [&](const std::string& /*name*/, std::string& text) {
      apply_replacements(text, replacements);
    });
    documents.push_back(dump(root, 1));
  }
  source.text = join(documents, "\n---\n");
  return true;
}

BakedSecrets take_embedded_credentials(Source& source) {
  BakedSecrets secrets;
  Replacements markers;
  const auto in_text = find_embedded_credentials(source.text);
  if (in_text.empty()) return secrets;
  // The parsed strings are searched, since the text has YAML's escapes and comments.
  Document document(source.name, source.text, Scalars::PyYaml);
  std::set<std::string> used_labels;
  find_secret_labels(source.text, used_labels);
  for (Json& root : document.roots()) {
    visit_strings(root, "", [&](const std::string& /*name*/, std::string& text) {
      for (auto& [name, value] : find_embedded_credentials(text)) {
        if (markers.contains(value)) continue;
        if (secrets.size() == kMaxEmbeddedCredentials)
          bad_input("{}: has more than {} credentials. Pass them with --secret", source.name,
                    kMaxEmbeddedCredentials);
        std::string label = name;
        for (int number = 2; !used_labels.insert(label).second; ++number)
          label = std::format("{}_{}", name, number);
        markers[value] = secret_marker(label);
        secrets[label] = std::move(value);
      }
    });
  }
  if (apply_replacements(source, markers)) return secrets;
  // A credential in a comment must not be stored either.
  for (const auto& credential : in_text) source.text = replace_all(source.text, credential.value, "***");
  return secrets;
}

}  // namespace cogway::formats
