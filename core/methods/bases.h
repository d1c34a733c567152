// Function approximation with adaptive Gaussian bases.
#pragma once

#include "core/simulation/validation.h"
#include "core/solvers/resource_limits.h"

namespace klplan {

// Rejects a count of bases that is out of bounds.
absl::Status CheckBases(const Spaces& spaces, const v1::TaskSpec& task);

// Each round backs the cost-to-go up along a short run from every collocation state, and fits the
// bases' weights, means and covariances to the results by Gauss-Newton. The collocation states then
// move to where the new policy goes. The round whose rollouts have the lowest cost is kept.
absl::StatusOr<SolveResult> SolveWithBases(const PreparedProblem& prepared,
                                           const ResourceLimits& limits, const Progress& progress);

}  // namespace klplan
