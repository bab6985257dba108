#include "formats/baked_secrets.hpp"

#include <cctype>

#include "base/error.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace cogway::formats {
namespace {

// A shorter one turns up in other text by chance, so it is only replaced where it is declared.
constexpr size_t kShortestSoughtSecret = 8;
constexpr size_t kShortestKey = 12;
constexpr size_t kMostSecrets = 256;
constexpr std::string_view kWordCharacters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";

std::string uppercase(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

// What a parameter's declaration or binding holds.
const Json& constant_in(const Json& json) {
  for (const auto* key : {"defaultValue", "runtimeValue", "constant", "constantValue", "stringValue"}) {
    if (json.contains(key)) return constant_in(json[key]);
  }
  return json;
}

class Finder {
 public:
  explicit Finder(const std::string& file) : file_(file) {}

  // SkyPilot's, which are secrets whatever they look like.
  void take_declared(Json& secrets) {
    for (auto entry = secrets.begin(); entry != secrets.end(); ++entry) {
      const std::string value = entry->is_primitive() && !entry->is_null() ? text_of(*entry) : "";
      std::set<std::string> labels;
      find_secret_labels(value, labels);
      if (!value.empty() && labels.empty()) *entry = secret_marker(add(entry.key(), value));
    }
  }

  void search(const Json& json, bool is_in_string = false) {
    if (json.is_string()) {
      // An old CustomJob's worker pools are JSON within a string.
      const auto& text = json.get_ref<const std::string&>();
      if (!is_in_string && (text.starts_with('[') || text.starts_with('{')) &&
          (contains(text, "\"env\"") || contains(text, "\"args\"")))
        search(parsed_or_null(text), true);
      search_assignments(text);
      return;
    }
    if (!json.is_structured()) return;
    if (const Json& name = member(json, "name"); name.is_string())
      consider(text_of(name), member(json, "value"));
    for (auto entry = json.begin(); entry != json.end(); ++entry) {
      if (json.is_object()) {
        consider(entry.key(), constant_in(*entry));
      } else if (entry->is_string() && entry + 1 != json.end() && entry[1].is_string()) {
        if (const std::string flag = *entry; flag.starts_with("--")) consider_word(flag, text_of(entry[1]));
      }
      search(*entry, is_in_string);
    }
  }

  void conceal(Json& json) const {
    if (json.is_structured()) {
      for (Json& element : json) conceal(element);
    } else if (json.is_string()) {
      auto& text = json.get_ref<std::string&>();
      // In reverse order, a value comes before any that is only its beginning.
      for (auto known = labels_.rbegin(); known != labels_.rend(); ++known) {
        if (known->first.size() < kShortestSoughtSecret) continue;
        const std::string quoted = dump(known->first);
        for (const auto& form : {known->first, quoted.substr(1, quoted.size() - 2)})
          text = replace_all(text, form, secret_marker(known->second));
      }
    }
  }

  BakedSecrets secrets;

 private:
  static Json parsed_or_null(const std::string& text) {
    try {
      return parse_foreign_json(text);
    } catch (const Error&) {
      return nullptr;
    }
  }

  void consider(const std::string& name, const Json& value) {
    if (value.is_string() && looks_like_secret(name, value.get_ref<const std::string&>()))
      add(name, text_of(value));
  }

  // NAME=VALUE and --name=VALUE. Other names are left out, since in code they are assigned variables.
  void search_assignments(std::string_view text) {
    for (size_t at = text.find('='); at != std::string_view::npos; at = text.find('=', at + 1)) {
      const std::string_view before = text.substr(0, at);
      const std::string_view name = before.substr(before.find_last_not_of(kWordCharacters) + 1);
      std::string_view value = text.substr(at + 1);
      if (!consume(value, "\"")) consume(value, "'");
      if (name.starts_with("--") || name == uppercase(name))
        consider_word(name, value.substr(0, value.find_first_of(" \t\r\n;&\"'\\=")));
    }
  }

  // In a command, only what has the look of a generated key counts.
  void consider_word(std::string_view name, std::string_view value) {
    consume(name, "--");
    const std::string variable = replace_all(uppercase(name), "-", "_");
    if (value.find_first_not_of(kWordCharacters) == std::string_view::npos && !value.starts_with('-') &&
        value.find_first_of("0123456789") != std::string_view::npos && value.size() >= kShortestKey &&
        value != uppercase(value))
      consider(variable, std::string(value));
  }

  std::string add(const std::string& name, const std::string& value) {
    if (const auto known = labels_.find(value); known != labels_.end()) return known->second;
    if (secrets.size() == kMostSecrets)
      bad_input("{}: holds more than the limit of {} secrets. Pass them with --secret", file_, kMostSecrets);
    std::string label = name;
    for (int number = 2; secrets.contains(label); ++number) label = std::format("{}#{}", name, number);
    secrets[label] = value;
    return labels_[value] = label;
  }

  const std::string& file_;
  std::map<std::string, std::string> labels_;  // By value.
};

}  // namespace

BakedSecrets take_baked_secrets(Document& document) {
  Finder finder(document.name());
  for (Json& root : document.roots()) {
    if (member(root, "secrets").is_object()) finder.take_declared(root["secrets"]);
    finder.search(root);
  }
  for (Json& root : document.roots()) {
    if (!finder.secrets.empty()) finder.conceal(root);
  }
  return std::move(finder.secrets);
}

}  // namespace cogway::formats
