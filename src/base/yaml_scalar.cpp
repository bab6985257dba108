#include "base/yaml_scalar.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<int64_t> integer_in_base(std::string_view digits, int base) {
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (failure != std::errc() || end != digits.data() + digits.size() || digits.starts_with('-'))
    return std::nullopt;
  return number;
}

// YAML 1.1 reads 1:30 as 90.
std::optional<int64_t> sexagesimal(std::string_view text) {
  const Strings parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 6 || join(parts, ":") != text || parts[0].size() > 9)
    return std::nullopt;
  int64_t total = 0;
  for (const auto& part : parts) {
    const auto number = integer_in_base(part, 10);
    if (!number || (&part != parts.data() && (*number > 59 || part.size() > 2))) return std::nullopt;
    total = total * 60 + *number;
  }
  return total;
}

std::optional<int64_t> pyyaml_integer(std::string_view digits) {
  if (consume(digits, "0x")) return integer_in_base(digits, 16);
  if (consume(digits, "0b")) return integer_in_base(digits, 2);
  if (digits.starts_with('0')) return integer_in_base(digits, 8);
  return contains(digits, ":") ? sexagesimal(digits) : integer_in_base(digits, 10);
}

std::optional<Json> number(std::string_view text, Scalars scalars) {
  const bool has_sign = text.starts_with('-') || text.starts_with('+');
  const int sign = consume(text, "-") ? -1 : 1;
  if (sign > 0) consume(text, "+");
  if (text.empty() || text.find_first_of("0123456789.") != 0) return std::nullopt;
  if (scalars == Scalars::Typed) {
    if (text.size() > 1 && text[0] == '0' && text.find_first_of(".eE") != 1) return std::nullopt;
    if (const auto whole = parse_integer(text)) return sign * *whole;
    const auto real = parse_double(text);
    return real ? std::optional<Json>(sign * *real) : std::nullopt;
  }
  if (text.starts_with('.') && (has_sign || text.starts_with("._"))) return std::nullopt;
  const std::string digits = replace_all(text, "_", "");
  if (const auto whole = pyyaml_integer(digits)) return sign * *whole;
  const size_t exponent = digits.find_first_of("eE");
  const bool signed_exponent = exponent == std::string::npos || digits.find_first_of("+-") == exponent + 1;
  const auto real = contains(digits, ".") && signed_exponent ? parse_double(digits) : std::nullopt;
  return real ? std::optional<Json>(sign * *real) : std::nullopt;
}

}  // namespace

Json plain_scalar(std::string_view text, Scalars scalars) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (is_one_of(text, {"true", "True", "TRUE"})) return true;
  if (is_one_of(text, {"false", "False", "FALSE"})) return false;
  if (scalars == Scalars::PyYaml) {
    if (is_one_of(text, {"yes", "Yes", "YES", "on", "On", "ON"})) return true;
    if (is_one_of(text, {"no", "No", "NO", "off", "Off", "OFF"})) return false;
  }
  auto value = number(text, scalars);
  return value ? std::move(*value) : Json(text);
}

Json parse_nested_scalar(std::string_view text, Scalars scalars, bool is_in_flow) {
  const auto reject = [&](std::string_view alternative) {
    bad_input("the value {0} is ambiguous. Write {1}, or \"{0}\" for a string", excerpt(text), alternative);
  };
  if (text == "None" && scalars == Scalars::Literal) return nullptr;
  if (text == "None") reject("null");
  // In flow style, a comma splits a Python tuple into several YAML scalars.
  if (scalars == Scalars::Literal ? contains(text, "(")
                                  : is_in_flow && text.starts_with('(') && !contains(text, ")"))
    reject("a plain number, or a list in [brackets]");

  const std::string_view magnitude = text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  if (is_one_of(lowercase(magnitude), {".inf", ".nan", "inf", "nan", "infinity"})) reject("a finite number");
  const bool is_decimal =
      !magnitude.empty() && magnitude.find_first_not_of("0123456789_") == std::string_view::npos;
  if (is_decimal && magnitude.size() > 1 && magnitude.starts_with('0') && !contains(text, "_"))
    reject("the number without leading zeros");

  Json value = plain_scalar(text, Scalars::Typed);
  if (is_decimal && value.is_number_float()) reject("an integer of at most 64 bits");
  if (!value.is_string()) return value;
  const Json pyyaml_value = plain_scalar(text, Scalars::PyYaml);
  // 1_000 may be an identifier and 0x10 a hash. Nobody writes 12:30 for 750.
  if (!pyyaml_value.is_string() && !contains(text, ":")) reject(dump(pyyaml_value));
  return value;
}

}  // namespace cogway
