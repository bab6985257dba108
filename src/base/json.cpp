#include "base/json.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway {

std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump(value);
}

Json parse_foreign_json(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  size_t depth = 0;
  bool in_string = false;
  while (!text.empty()) {
    const char c = text.front();
    size_t length = 1;
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\' && text.size() > 1) length = 2;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting) bad_input("JSON nested deeper than {} levels", kMaxNesting);
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    } else if (c == 'N' || c == 'I' || text.starts_with("-I")) {
      length = std::min(text.find_first_of(",]} \r\n"), text.size());
      const auto word = text.substr(0, length);
      if (word == "NaN" || word == "Infinity" || word == "-Infinity") {
        strict += std::format("\"{}\"", word);
        text.remove_prefix(length);
        continue;
      }
    }
    strict += text.substr(0, length);
    text.remove_prefix(length);
  }
  Json value = Json::parse(strict, nullptr, false);
  if (value.is_discarded()) bad_input("'{}' is not valid JSON", excerpt(strict));
  return value;
}

Json with_whole_numbers(Json value) {
  if (value.is_structured()) {
    for (auto& element : value) element = with_whole_numbers(std::move(element));
  } else if (value.is_number_float()) {
    const auto number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p63) return static_cast<int64_t>(number);
  }
  return value;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

bool is_utf8(const std::string& text) {
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

std::string_view kind_of(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_number()) return "a number";
  if (value.is_boolean()) return "a boolean";
  if (value.is_array()) return "a list";
  return value.is_object() ? "a map" : "null";
}

}  // namespace cogway
