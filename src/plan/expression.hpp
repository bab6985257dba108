#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"
#include "plan/value.hpp"

namespace cogway::plan {

// A condition on a task's inputs, or the selection of a part of one.
struct Expression {
  enum class Kind {
    Constant,
    Input,
    Member,
    ParseJson,
    ToInteger,
    ToDouble,
    ToText,
    Not,
    And,
    Or,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
  };

  Kind kind = Kind::Constant;
  Value constant;
  std::string name;  // Of the input or member.
  std::vector<Expression> operands;

  // Throws Error for operands of the wrong kind, and NotKnownYet for an unknown one.
  Value evaluate(const Values& inputs) const;
  bool holds(const Values& inputs) const;
  Strings input_names() const;
};

}  // namespace cogway::plan
