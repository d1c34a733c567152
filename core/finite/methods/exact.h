// The default method: the exact solution.
#pragma once

#include "core/finite/problem/policy.h"
#include "core/finite/sparse/linear_system.h"

namespace klplan::finite {

struct SolveResult {
  Policy policy;
  v1::SolveReport report;
};

// Returns FAILED_PRECONDITION if there is no solution. See SolveStationary for `tolerance`.
absl::StatusOr<SolveResult> SolveExactly(const Problem& problem, double tolerance,
                                         const SolveContext& context);

// The values at each step of a finite horizon, from the last to the first. `step_backup` gives a
// state's value at a step, without its state cost, from the next step's. By default it is the
// optimal one.
using StepBackup = std::function<double(Id state, Id step, const double* next_values)>;
absl::StatusOr<Matrix> RunBackwardPass(const Problem& problem, const Progress& progress,
                                       const StepBackup& step_backup = nullptr);

// Restricts an MDP to one action per state: the one in `actions`, or else the first.
void RestrictToActions(const Ids& actions, Problem& problem);

// The maximum |T v - v| of a stationary policy's finite values.
double ComputeBellmanResidual(const Policy& policy);

}  // namespace klplan::finite
