#include "formats/argo/condition.hpp"

#include "base/error.hpp"
#include "formats/comparisons.hpp"

namespace cogway::formats::argo {
namespace {

using plan::Expression;
using ExpressionKind = Expression::Kind;

struct Operand {
  std::string_view text;
  bool is_quoted = false;

  bool is_number() const { return !is_quoted && parse_double(text); }
};

std::optional<Operand> take_operand(std::string_view& rest) {
  rest = trim(rest);
  const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
  const size_t end =
      is_quoted ? rest.find(rest.front(), 1) : std::min(rest.find_first_of("=!<>&|()"), rest.size());
  if (end == std::string_view::npos || end == 0) return std::nullopt;
  const Operand operand{is_quoted ? rest.substr(1, end - 1) : trim(rest.substr(0, end)), is_quoted};
  rest = trim(rest.substr(is_quoted ? end + 1 : end));
  return operand;
}

// The SDK compares a loop item's JSON text with Python's str() of the constant. This is the other JSON text
// that is equal to `constant` in Python.
std::optional<std::string> get_equivalent_spelling(std::string_view constant) {
  if (constant == "True" || constant == "False") return lowercase(constant);
  if (parse_integer(constant)) return std::format("{}.0", constant);
  if (constant.ends_with(".0") && parse_double(constant))
    return std::string(constant.substr(0, constant.size() - 2));
  return std::nullopt;
}

bool is_loop_item(std::string_view operand) {
  return contains(operand, "{{item") || (contains(operand, "{{") && contains(operand, "loop-item"));
}

}  // namespace

Expression parse_condition(std::string_view when, const OperandBinder& bind) {
  std::string_view rest = when;
  const auto left = take_operand(rest);
  std::optional<ExpressionKind> comparison;
  for (const auto& [sign, kind] : kComparisons) {
    if (!comparison && consume(rest, sign)) comparison = kind;
  }
  const auto right = take_operand(rest);
  if (!left || !comparison || !right || !rest.empty())
    bad_input("'{}' is not one comparison, such as \"{{{{inputs.parameters.x}}}}\" == \"yes\"",
              excerpt(when));

  const bool is_equality = comparison == ExpressionKind::Equal || comparison == ExpressionKind::NotEqual;
  const bool is_numeric =
      !left->is_quoted && !right->is_quoted && (!is_equality || left->is_number() || right->is_number());
  Expression condition{.kind = *comparison};
  for (const auto& [name, operand] : {std::pair{"when.left", *left}, {"when.right", *right}}) {
    Expression value{.kind = ExpressionKind::Input, .name = name};
    if (contains(operand.text, "{{")) {
      bind(name, operand.text);
    } else {
      value = {.constant = plan::make_value(operand.text)};
    }
    condition.operands.push_back(
        is_numeric ? Expression{.kind = ExpressionKind::ToDouble, .operands = {std::move(value)}}
                   : std::move(value));
  }
  const bool is_item_left = is_loop_item(left->text);
  if (!is_equality || is_numeric || (!is_item_left && !is_loop_item(right->text))) return condition;
  const auto spelling = get_equivalent_spelling(is_item_left ? right->text : left->text);
  if (!spelling) return condition;
  Expression alternative = condition;
  alternative.operands[is_item_left ? 1 : 0] = {.constant = plan::make_value(*spelling)};
  return {.kind = comparison == ExpressionKind::Equal ? ExpressionKind::Or : ExpressionKind::And,
          .operands = {std::move(condition), std::move(alternative)}};
}

}  // namespace cogway::formats::argo
