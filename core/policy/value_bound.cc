#include "core/policy/value_bound.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "core/expression/expression.h"
#include "core/task/cost_bounds.h"

namespace klplan {
namespace {

// The allowed deficit, as a fraction of the median of |value - bound|. The median ignores the
// penalties of forbidden regions, and the ratio is invariant to the cost's scale and offset.
constexpr double kValueDeficitTolerance = 0.01;
// Of |bound|. Covers the iteration's error where all values equal the bound.
constexpr double kValueRoundingTolerance = 1e-6;
// A `method` fits a smooth function, which overshoots beside a kink such as the edge of a terminal
// region. So this fraction of its states may exceed the tolerance. A lattice has no such error.
constexpr double kMaxOvershootFraction = 0.05;

double SelectQuantile(std::vector<double>& values, double fraction) {
  const auto quantile =
      values.begin() + static_cast<ptrdiff_t>(fraction * static_cast<double>(values.size()));
  std::ranges::nth_element(values, quantile);
  return *quantile;
}

// Those of the first step.
std::vector<Expression> CompileTerminalConditions(const Problem& problem) {
  std::vector<std::string> names = problem.spaces.state.GetNames();
  names.emplace_back("t");
  std::vector<Expression> conditions;
  for (const v1::Terminal& terminal : problem.task.spec.terminal()) {
    conditions.push_back(Expression::Parse(terminal.when(), names).value());
  }
  return conditions;
}

bool HoldsAnyCondition(const std::vector<Expression>& conditions, const BoundedVector& state) {
  std::array<double, kMaxStates + 1> variables{};
  std::ranges::copy(state, variables.begin());
  return std::ranges::any_of(
      conditions, [&](const Expression& condition) { return condition.Evaluate(variables) != 0; });
}

}  // namespace

std::optional<std::string> FindValueBoundViolation(const Policy& policy) {
  const Problem& problem = *policy.problem;
  const double bound = ComputeValueLowerBound(problem.task, problem.spaces);
  const std::vector<Expression> terminal_conditions = CompileTerminalConditions(problem);
  double min_value = std::numeric_limits<double>::infinity();
  BoundedVector min_state;
  std::vector<double> margins;
  policy.value_function->ForEachSample([&](const BoundedVector& state, double value) {
    // A run that reaches a terminal state pays the terminal cost, and not the value function's.
    if (value < bound && HoldsAnyCondition(terminal_conditions, state)) return true;
    margins.push_back(value - bound);
    if (value >= min_value) return true;
    min_value = value;
    min_state = state;
    return !std::isnan(value);
  });
  if (std::isnan(min_value)) {
    return fmt::format("The cost-to-go is NaN at {}.", problem.spaces.state.Describe(min_state));
  }
  if (min_value >= bound) return std::nullopt;
  const double deficit =
      -SelectQuantile(margins, problem.task.spec.method().empty() ? 0 : kMaxOvershootFraction);
  for (double& margin : margins) margin = std::abs(margin);
  if (deficit <= kValueDeficitTolerance * SelectQuantile(margins, 0.5) +
                     kValueRoundingTolerance * std::abs(bound)) {
    return std::nullopt;
  }
  return fmt::format(
      "The cost-to-go is {:.6g} at {}, below the lower bound of {:.6g} that the task's costs "
      "imply.",
      min_value, problem.spaces.state.Describe(min_state), bound);
}

}  // namespace klplan
