#include "core/expression/expression.h"

#include <array>

#include "tests/fuzz/targets.h"

namespace klplan::fuzz {

void EvaluateExpression(std::string_view input) {
  const absl::StatusOr<Expression> expression = Expression::Parse(std::string(input), {"x", "y"});
  if (!expression.ok()) return;
  const std::array<double, 2> point = {0.75, -2.5};
  std::array<double, 2> gradient{};
  const double value = expression->EvaluateGradient(point, absl::MakeSpan(gradient));
  const double distance = expression->EvaluateSignedDistance(point, {1, 1});
  const Interval bounds = expression->EvaluateBounds({{-1, 2}, {-3, 0}});
  if (!(bounds.min <= bounds.max) || !(value != 0 ? distance < 0 : distance > 0)) std::abort();
}

}  // namespace klplan::fuzz
