#include "plan/expression.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace cogway::plan {
namespace {

using ExpressionKind = Expression::Kind;

const Json& json_of(const Value& value) {
  static const Json null;
  return value ? *value : null;
}

Json number_from(const Json& json) {
  if (json.is_number()) return json;
  if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
  if (json.is_string()) return parse_as(json.get_ref<const std::string&>(), Type::Double);
  bad_input("needs a number, but got {}", kind_of(json));
}

// A boolean counts as 0 or 1, as in Python. A string is what the SDK writes for a quoted number or boolean.
std::optional<Json> to_numeric_operand(const Json& operand) {
  if (operand.is_number() || operand.is_boolean())
    return std::optional<Json>(std::in_place, number_from(operand));
  if (!operand.is_string()) return std::nullopt;
  const auto& text = operand.get_ref<const std::string&>();
  if (text == "true" || text == "True") return 1;
  if (text == "false" || text == "False") return 0;
  if (const auto whole = parse_integer(text)) return *whole;
  if (const auto real = parse_double(text)) return *real;
  return std::nullopt;
}

bool compare(ExpressionKind kind, const Json& left, const Json& right) {
  // The SDK takes a loop item or field of unknown type for a string, and quotes the other operand.
  if (kind_of(left) != kind_of(right)) {
    const auto left_number = to_numeric_operand(left);
    const auto right_number = to_numeric_operand(right);
    if (left_number && right_number) return compare(kind, *left_number, *right_number);
  }
  if (kind == ExpressionKind::Equal || kind == ExpressionKind::NotEqual)
    return (left == right) == (kind == ExpressionKind::Equal);
  if (kind_of(left) != kind_of(right) || left.is_structured() || left.is_null()) {
    bad_input("cannot order {} ({}) and {} ({})", kind_of(left), excerpt(dump(left)), kind_of(right),
              excerpt(dump(right)));
  }
  if (kind == ExpressionKind::Less) return left < right;
  if (kind == ExpressionKind::LessOrEqual) return left <= right;
  return kind == ExpressionKind::Greater ? left > right : left >= right;
}

Value select(const Value& whole, const std::string& name) {
  const Json& json = json_of(whole);
  if (json.is_array()) {
    const auto index = parse_integer(name);
    if (index && static_cast<size_t>(*index) < json.size())
      return make_value(json[static_cast<size_t>(*index)]);
  }
  if (!json.is_object()) bad_input("cannot take '{}' from {}: {}", name, kind_of(json), excerpt(dump(json)));
  if (!json.contains(name)) {
    bad_input("{} has no key '{}'. {}", excerpt(dump(json)), name,
              suggest(name, keys_of(json.get_ref<const Json::object_t&>())));
  }
  return make_value(json[name]);
}

Value apply(const Expression& expression, const Value& operand) {
  const Json& json = json_of(operand);
  switch (expression.kind) {
    case ExpressionKind::Member: return select(operand, expression.name);
    case ExpressionKind::ParseJson:
      return json.is_string() ? make_value(parse_foreign_json(text_of(json))) : operand;
    case ExpressionKind::ToInteger: {
      const Json number = number_from(json);
      return make_value(number.is_number_float() ? with_whole_numbers(std::trunc(number.get<double>()))
                                                 : number);
    }
    case ExpressionKind::ToDouble: return make_value(number_from(json));
    default: return make_value(text_of(json));
  }
}

}  // namespace

Value Expression::evaluate(const Values& inputs) const {
  const auto operand_holds = [&](const Expression& operand) { return operand.holds(inputs); };
  switch (kind) {
    case ExpressionKind::Constant: return constant;
    case ExpressionKind::Input: {
      Value value = value_named(inputs, name);
      if (is_unknown(value)) throw NotKnownYet();
      return value;
    }
    case ExpressionKind::Not: return make_value(!operands[0].holds(inputs));
    case ExpressionKind::And: return make_value(std::ranges::all_of(operands, operand_holds));
    case ExpressionKind::Or: return make_value(std::ranges::any_of(operands, operand_holds));
    default: break;
  }
  const Value first = operands[0].evaluate(inputs);
  if (operands.size() == 1) return apply(*this, first);
  return make_value(compare(kind, json_of(first), json_of(operands[1].evaluate(inputs))));
}

bool Expression::holds(const Values& inputs) const {
  const Value value = evaluate(inputs);
  if (!json_of(value).is_boolean()) bad_input("needs true or false, but got {}", kind_of(json_of(value)));
  return value->get<bool>();
}

Strings Expression::input_names() const {
  Strings names;
  if (kind == ExpressionKind::Input) names.push_back(name);
  for (const auto& operand : operands) std::ranges::move(operand.input_names(), std::back_inserter(names));
  return names;
}

}  // namespace cogway::plan
