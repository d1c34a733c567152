#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/base/algebra.h"
#include "core/base/status.h"
#include "core/expression/bytecode.h"
#include "core/expression/interval.h"

namespace klplan {

// A compiled formula of named variables (docs/expressions.md). Immutable and thread-safe. No
// evaluation allocates. Each span has one element for each variable, in the order of
// `variable_names`; it may end after the last variable that the expression reads.
class Expression {
 public:
  static constexpr int kMaxVariables = 64;

  // Returns INVALID_ARGUMENT for a syntax error or an unknown name.
  static absl::StatusOr<Expression> Parse(const std::string& text,
                                          const std::vector<std::string>& variable_names);

  // Whether `name` is a built-in function, "pi", or "t", which callers append as the time.
  static bool IsReservedName(const std::string& name);

  bool ReadsVariable(int index) const;

  double Evaluate(ConstDoubleSpan variables) const;

  // Returns the value, and overwrites all of `gradient` with the exact derivatives. At a kink that
  // is a subgradient. Jumps contribute nothing.
  double EvaluateGradient(ConstDoubleSpan variables, absl::Span<double> gradient) const;

  // Encloses every value on the box `variables` other than NaN, up to rounding. A comparison or a
  // logical operator gives [0, 0], [1, 1] or [0, 1].
  Interval EvaluateBounds(absl::Span<const Interval> variables) const;

  // For a condition: the first-order distance to its boundary in units of `scales`, negative where
  // it holds and positive where it does not. Never zero or NaN. An inequality gives
  // |lhs - rhs| / norm(gradient .* scales) with that sign; && takes the maximum and || the minimum.
  // Any other expression, and an inequality with a zero norm, gives an infinity.
  double EvaluateSignedDistance(ConstDoubleSpan variables, ConstDoubleSpan scales) const;

 private:
  explicit Expression(bytecode::Program program) : program_(std::move(program)) {}

  bytecode::Program program_;
};

}  // namespace klplan
