#include "base/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"

namespace cogway {
namespace {

constexpr std::string_view kMarkerStart = "<cogway-secret:";
constexpr size_t kLongestLabel = 256;
constexpr size_t kShortestMixedSecret = 8;
constexpr size_t kShortestPlainSecret = 12;

constexpr std::array kEndings{"_apikey",     "_api_key",    "_token",       "_secret",
                              "password",    "_pass",       "_pwd",         "_passwd",
                              "_secret_key", "_access_key", "_private_key", "_account_key"};
// References, special tokens and blanks to fill in.
constexpr std::array kNotValues{"$",       "{{",      "<",        "[",         "your", "xxx",        "...",
                                "fill-me", "fill_me", "changeme", "change-me", "todo", "placeholder"};

bool is_name_character(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '#';
}

}  // namespace

std::string secret_marker(std::string_view label) {
  return std::string(kMarkerStart).append(label) + ">";
}

std::string variable_of_label(std::string_view label) {
  return std::string(label.substr(0, label.find('#')));
}

void find_secret_labels(std::string_view text, std::set<std::string>& labels) {
  for (size_t at = text.find(kMarkerStart); at != std::string_view::npos;
       at = text.find(kMarkerStart, at + 1)) {
    const std::string_view rest = text.substr(at + kMarkerStart.size(), kLongestLabel);
    const auto* end = std::ranges::find_if_not(rest, is_name_character);
    if (end != rest.end() && end != rest.begin() && *end == '>') labels.emplace(rest.begin(), end);
  }
}

bool looks_like_secret(std::string_view name, std::string_view value) {
  if (value.size() < kShortestMixedSecret || name.size() >= kLongestLabel / 2) return false;
  const std::string words = "_" + replace_all(lowercase(name), "-", "_");
  if (std::ranges::none_of(kEndings, [&](const char* ending) { return words.ends_with(ending); }))
    return false;
  const std::string lower = lowercase(value);
  const bool has_letter = lower.find_first_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos;
  const bool has_digit = lower.find_first_of("0123456789") != std::string::npos;
  // One AWS secret key in 64 begins with a slash.
  constexpr size_t kAwsKeyLength = 40;
  const bool is_aws_key = words.ends_with("_access_key") && value.size() == kAwsKeyLength;
  const bool is_path = (lower.starts_with('/') && !is_aws_key) || lower.starts_with("~/") ||
                       lower.starts_with("./") || lower.starts_with("projects/") ||
                       (contains(lower, "://") && !contains(lower, "@"));
  // Masking a short word, such as "postgres", would hide much that is no secret.
  return has_letter && (has_digit || value.size() >= kShortestPlainSecret) && !is_path &&
         std::ranges::all_of(name, is_name_character) &&
         std::ranges::none_of(kNotValues, [&](const char* sign) { return contains(lower, sign); });
}

}  // namespace cogway
