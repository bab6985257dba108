#include "formats/kfp/cel.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "formats/comparisons.hpp"

namespace cogway::formats::kfp {
namespace {

using plan::Expression;
using ExpressionKind = Expression::Kind;

Expression constant(Json value) {
  return {.constant = plan::make_value(std::move(value))};
}

Expression unary(ExpressionKind kind, Expression operand, std::string name = {}) {
  Expression expression{.kind = kind, .name = std::move(name)};
  expression.operands.push_back(std::move(operand));
  return expression;
}

// What a typed accessor such as `.string_value` makes of a value.
std::optional<Expression> accessed(std::string_view accessor, Expression& value) {
  if (accessor == "string_value") return unary(ExpressionKind::ToText, std::move(value));
  if (accessor == "int_value") return unary(ExpressionKind::ToInteger, std::move(value));
  if (accessor == "double_value" || accessor == "number_value")
    return unary(ExpressionKind::ToDouble, std::move(value));
  if (accessor == "struct_value" || accessor == "list_value")
    return unary(ExpressionKind::ParseJson, std::move(value));
  if (accessor == "bool_value") return std::move(value);
  return std::nullopt;
}

class Parser {
 public:
  Parser(std::string_view text, bool is_selector) : whole_(text), rest_(text), is_selector_(is_selector) {}

  Expression parse() {
    Expression expression = any_of();
    if (!trim(rest_).empty()) fail("an operator or the end");
    return expression;
  }

 private:
  Expression any_of() { return chain(ExpressionKind::Or, "||", &Parser::all_of); }
  Expression all_of() { return chain(ExpressionKind::And, "&&", &Parser::comparison); }

  Expression chain(ExpressionKind kind, std::string_view word, Expression (Parser::*operand)()) {
    Expression expression = unary(kind, (this->*operand)());
    while (take(word)) expression.operands.push_back((this->*operand)());
    if (expression.operands.size() > 1) return expression;
    return std::move(expression.operands.front());
  }

  Expression comparison() {
    Expression left = term();
    for (const auto& [word, kind] : kComparisons) {
      if (!take(word)) continue;
      Expression expression = unary(kind, std::move(left));
      expression.operands.push_back(term());
      return expression;
    }
    return left;
  }

  Expression term() {
    const size_t depth_before = depth_;
    descend();
    Expression expression = take("!") ? unary(ExpressionKind::Not, term()) : atom();
    for (;; descend()) {
      if (take("[")) {
        expression = unary(ExpressionKind::Member, std::move(expression), subscript());
      } else if (take(".")) {
        expression = unary(ExpressionKind::Member, std::move(expression), std::string(word()));
      } else {
        break;
      }
    }
    depth_ = depth_before;
    return expression;
  }

  Expression atom() {
    if (take("(")) return closed(any_of());
    // The compiler puts a reference in quotes when it compares a number with a string.
    if (take("'inputs.parameter_values[")) {
      Expression text = unary(ExpressionKind::ToText, {.kind = ExpressionKind::Input, .name = subscript()});
      expect("'");
      return text;
    }
    if (take("'int(inputs.parameter_values[")) {
      Expression integer =
          unary(ExpressionKind::ToInteger, {.kind = ExpressionKind::Input, .name = subscript()});
      expect(")'");
      return unary(ExpressionKind::ToText, std::move(integer));
    }
    if (auto text = take_json_string()) return constant(std::move(*text));
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return constant(quoted());
    if (rest_.substr(0, 1).find_first_of("-0123456789") == 0) return number();
    if (!is_selector_ && take("inputs.parameter_values["))
      return {.kind = ExpressionKind::Input, .name = subscript()};
    if (!is_selector_ && take("inputs.parameters[")) {
      Expression input{.kind = ExpressionKind::Input, .name = subscript()};
      if (!take(".")) return input;
      if (auto value = accessed(word(), input)) return std::move(*value);
      fail("string_value, int_value or double_value");
    }
    return named();
  }

  Expression named() {
    const std::string_view start = rest_;
    const std::string_view name = word();
    if (name == "true" || name == "True") return constant(true);
    if (name == "false" || name == "False") return constant(false);
    if (name == "null" || name == "None") return constant(nullptr);
    for (const auto& [function, kind] : {std::pair{"int", ExpressionKind::ToInteger},
                                         {"double", ExpressionKind::ToDouble},
                                         {"string", ExpressionKind::ToText},
                                         {"parseJson", ExpressionKind::ParseJson}}) {
      if (name == function && take("(")) return unary(kind, closed(any_of()));
    }
    Expression whole_value{.kind = ExpressionKind::Input};
    if (auto value = is_selector_ ? accessed(name, whole_value) : std::nullopt) return std::move(*value);
    rest_ = start;
    fail("a value");
  }

  Expression number() {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("+-.eE0123456789"));
    const auto real = parse_double(digits);
    if (!real) fail("a number");
    rest_.remove_prefix(digits.size());
    const auto whole = parse_integer(digits);
    return whole ? constant(*whole) : constant(*real);
  }

  // Recent compilers write a string that has a quote, backslash or control character as JSON.
  std::optional<std::string> take_json_string() {
    if (!rest_.starts_with('"')) return std::nullopt;
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    const Json text = Json::parse(rest_.substr(0, end + 1), nullptr, false);
    if (!text.is_string()) return std::nullopt;
    rest_.remove_prefix(end + 1);
    return text.get<std::string>();
  }

  // Older compilers escape nothing, so a quote only ends the text where the expression can go on.
  std::string quoted() {
    const char quote = rest_.front();
    for (size_t end = rest_.find(quote, 1); end != std::string_view::npos; end = rest_.find(quote, end + 1)) {
      const std::string_view after =
          rest_.substr(std::min(rest_.find_first_not_of(" )", end + 1), rest_.size()));
      const auto comes_next = [&](const auto& comparison) { return after.starts_with(comparison.first); };
      if (after.empty() || after.starts_with("&&") || after.starts_with("||") ||
          std::ranges::any_of(kComparisons, comes_next)) {
        const std::string_view text = rest_.substr(1, end - 1);
        rest_.remove_prefix(end + 1);
        return std::string(text);
      }
    }
    fail("a closing quote");
  }

  // After "[": a quoted name or an index, and the "]".
  std::string subscript() {
    const std::string quote = take("'") ? "'" : take("\"") ? "\"" : "";
    const size_t end = rest_.find(quote + "]");
    if (end == std::string_view::npos) fail("a closing bracket");
    std::string name(rest_.substr(0, end));
    rest_.remove_prefix(end + quote.size() + 1);
    return name;
  }

  std::string_view word() {
    const auto* end =
        std::ranges::find_if(rest_, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    const std::string_view name(rest_.begin(), end);
    if (name.empty()) fail("a value");
    rest_.remove_prefix(name.size());
    return name;
  }

  Expression closed(Expression expression) {
    expect(")");
    return expression;
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return consume(rest_, token);
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(token);
  }

  void descend() {
    if (++depth_ > kMaxNesting)
      bad_input("an expression is nested deeper than the limit of {} levels", kMaxNesting);
  }

  [[noreturn]] void fail(std::string_view expected) const {
    bad_input("cannot read the expression `{}`: expected {} at `{}`", excerpt(whole_, 200), expected,
              excerpt(rest_, 30));
  }

  std::string_view whole_;
  std::string_view rest_;
  bool is_selector_;
  size_t depth_ = 0;
};

}  // namespace

Expression parse_condition(std::string_view text) {
  return Parser(trim(text), false).parse();
}

Expression parse_selector(std::string_view text) {
  return Parser(trim(text), true).parse();
}

}  // namespace cogway::formats::kfp
