// Solves a problem on one lattice.
#pragma once

#include <memory>

#include "core/policy/lattice_value_function.h"
#include "core/simulation/validation.h"

namespace klplan {

// How to iterate a backup that holds each action for `hold_steps`, and the unit of its residual.
struct ConvergenceCriteria {
  ConvergenceCriteria(const PreparedProblem& prepared, int hold_steps);

  // Puts the residuals in that unit.
  void NormalizeResiduals(IterationReport& report) const;

  double step_cost;
  IterationOptions options;
};

struct LatticeSolution {
  // Starts from `initial_values` where there are any.
  static absl::StatusOr<LatticeSolution> Solve(const PreparedProblem& prepared,
                                               const std::vector<int>& cell_counts, int hold_steps,
                                               const LatticeValueFunction* initial_values,
                                               const Progress& progress);

  // Whether a policy can be made from it.
  bool IsUsable(const Task& task) const {
    return summary.iteration.converged && (summary.has_exit || !task.spec.has_first_exit());
  }

  std::shared_ptr<const LatticeValueFunction> value_function;
  int hold_steps = 1;
  ValueSolution summary;
};

}  // namespace klplan
