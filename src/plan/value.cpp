#include "plan/value.hpp"

#include <algorithm>
#include <array>

#include "base/document.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace cogway::plan {
namespace {

constexpr std::array<std::string_view, 6> kStateNames{"PENDING", "RUNNING", "SUCCEEDED",
                                                      "SKIPPED", "FAILED",  "CANCELED"};

bool has_type(const Json& json, Type type) {
  switch (type) {
    case Type::Any: return true;
    case Type::Double: return json.is_number();
    case Type::Integer: return json.is_number_integer();
    case Type::String: return json.is_string();
    case Type::Boolean: return json.is_boolean();
    case Type::List:
    case Type::Artifacts: return json.is_array();
    default: return json.is_object();
  }
}

Json parse_boolean(const std::string& word) {
  for (const auto* yes : {"true", "t", "1", "yes", "y", "on"}) {
    if (word == yes) return true;
  }
  for (const auto* no : {"false", "f", "0", "no", "n", "off"}) {
    if (word == no) return false;
  }
  return nullptr;
}

// JSON, or the looser [a, b] and {'a': None} that people type and Python prints.
Json parse_structure(std::string_view text) {
  try {
    return parse_foreign_json(text);
  } catch (const Error&) {
    if (!text.starts_with('[') && !text.starts_with('{')) return nullptr;
    const Document document("the value", std::string(text), Scalars::Literal);
    return document.roots().size() == 1 ? document.roots().front() : Json();
  }
}

}  // namespace

Value make_value(Json json) {
  return json.is_null() ? nullptr : std::make_shared<const Json>(std::move(json));
}

Value value_named(const Values& values, std::string_view name) {
  const auto found = values.find(name);
  return found == values.end() ? nullptr : found->second;
}

Json to_json(const Values& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values) {
    if (value && !is_unknown(value)) object[name] = *value;
  }
  return object;
}

Values values_from(const Json& object) {
  Values values;
  for (auto entry = object.begin(); entry != object.end(); ++entry) values[entry.key()] = make_value(*entry);
  return values;
}

const Value& unknown() {
  static const Value marker = std::make_shared<const Json>();
  return marker;
}

std::string_view describe(Type type) {
  switch (type) {
    case Type::Any: return "any value";
    case Type::Double: return "a number";
    case Type::Integer: return "an integer";
    case Type::String: return "a string";
    case Type::Boolean: return "true or false";
    case Type::List: return "a list";
    case Type::Artifacts: return "an artifact";
    default: return "a map";
  }
}

Value convert(const Value& value, Type type) {
  if (!value || is_unknown(value)) return value;
  // The declared type says what a number is, so 2.0 and 2 get one form in command lines and cache keys.
  if (value->is_number_float() && (type == Type::Integer || type == Type::Double)) {
    if (Json whole = with_whole_numbers(*value); whole.is_number_integer())
      return make_value(std::move(whole));
  }
  if (has_type(*value, type)) return value;
  if (type == Type::String) return make_value(text_of(*value));
  bad_input("needs {}, but got {}: {}", describe(type), kind_of(*value), excerpt(dump(*value)));
}

Json parse_as(std::string_view text, Type type) {
  if (type == Type::String || type == Type::Any) {
    if (!is_utf8(std::string(text))) bad_input("is not UTF-8 text. Pass other bytes as an artifact");
    return text;
  }
  text = trim(text);
  Json json;
  std::string cause;
  if (type == Type::Boolean) {
    json = parse_boolean(lowercase(text));
  } else if (type != Type::Integer && type != Type::Double) {
    try {
      json = parse_structure(text);
    } catch (const Error& error) {
      cause = std::format(" ({})", error.what());
    }
  } else if (const auto whole = parse_integer(text)) {
    json = *whole;
  } else if (const auto real = parse_double(text)) {
    json = with_whole_numbers(*real);
  }
  if (!has_type(json, type)) {
    const auto* example = type == Type::List ? R"(, such as [1, "a"])" : R"(, such as {"key": 1})";
    bad_input("needs {}{}, but got '{}'{}", describe(type), type >= Type::List ? example : "", excerpt(text),
              cause);
  }
  return json;
}

std::string_view name_of(State state) {
  return kStateNames.at(static_cast<size_t>(state));
}

State state_named(std::string_view name) {
  const auto* found = std::ranges::find(kStateNames, name);
  if (found == kStateNames.end()) bad_environment("the stored state '{}' is damaged", excerpt(name));
  return static_cast<State>(found - kStateNames.begin());
}

}  // namespace cogway::plan
