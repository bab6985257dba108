#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cogway {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
Strings split(std::string_view text, char separator);
std::string join(const Strings& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

inline bool contains(std::string_view text, std::string_view part) {
  return text.contains(part);
}

// Removes `prefix` from the front of `text` if it is there.
bool consume(std::string_view& text, std::string_view prefix);

// The whole of `text` as a number.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_double(std::string_view text);

// One line of at most about `limit` bytes, with no control characters: safe to quote in a message.
std::string excerpt(std::string_view text, size_t limit = 60);

// `name` reduced to characters that are safe in a file name.
std::string file_name_for(std::string_view name);

// `word` as a shell would need it typed.
std::string shell_quote(std::string_view word);

// "1 step", "2 steps".
std::string counted(size_t count, std::string_view noun);

// The sentence that follows "no such name": the nearest valid name, or else the valid ones.
std::string suggest(std::string_view name, const Strings& valid);

template <typename Map>
Strings keys_of(const Map& map) {
  Strings keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

}  // namespace cogway
