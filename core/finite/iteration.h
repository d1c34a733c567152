// Dynamic programming on any finite problem, under each criterion.
#pragma once

#include <limits>
#include <vector>

#include "core/base/algebra.h"
#include "core/base/progress.h"

namespace klplan {

// The Bellman operator of a finite problem: (T v)(x) = min over a of c(x, a) + discount E v(x').
class BellmanOperator {
 public:
  virtual ~BellmanOperator() = default;

  // Writes T v, and stores the minimising actions.
  virtual void ApplyOptimalityOperator(const Vector& values, Vector& next) = 0;
  // The backup under the stored actions, which is much cheaper.
  virtual void ApplyPolicyOperator(const Vector& values, Vector& next) = 0;
};

struct IterationOptions {
  double discount = 1;    // For one backup. With no discount and no exit, the cost is an average.
  bool can_exit = false;  // Whether a run can end.
  double value_upper_bound = std::numeric_limits<double>::infinity();  // The cost of never exiting.
  double tolerance = 0;                                                // On the residual.
  int max_improvements = 400;
};

struct IterationReport {
  bool converged = false;
  double residual = 0;  // The greatest |T v - v|, less any constant that the criterion allows.
  double gain = 0;      // The average cost of one backup.
  int sweeps = 0;
  std::vector<double> residuals{};  // After each improvement.
};

// Solves v = T v, or v + gain = T v with min v = 0, by modified policy iteration from `values`.
//
// Where no run ends, a constant added to v passes through T, so only the span of T v - v has to
// vanish and the constant follows in closed form. With a KL cost, the average case is the power
// iteration of the thesis's algorithm 4, taken in the log domain.
absl::StatusOr<IterationReport> Iterate(BellmanOperator& bellman_operator,
                                        const IterationOptions& options, Vector& values,
                                        const Progress& progress);

}  // namespace klplan
