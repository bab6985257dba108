#pragma once

#include <array>

#include "plan/expression.hpp"

namespace cogway::formats {

// The signs of KFP's and Argo's conditions. Each comes before any that is only its beginning.
constexpr std::array<std::pair<std::string_view, plan::Expression::Kind>, 6> kComparisons{
    {{"==", plan::Expression::Kind::Equal},
     {"!=", plan::Expression::Kind::NotEqual},
     {"<=", plan::Expression::Kind::LessOrEqual},
     {">=", plan::Expression::Kind::GreaterOrEqual},
     {"<", plan::Expression::Kind::Less},
     {">", plan::Expression::Kind::Greater}}};

}  // namespace cogway::formats
