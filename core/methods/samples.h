// The thesis's algorithm 2 as it ran it: on the sample points, with the embedding's own weights.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/simulation/validation.h"
#include "core/solvers/resource_limits.h"

namespace klplan {

// Iterates v(y) = min over u of cost(y, u) dt + discount * alpha(y, u)' v at the successors y.
//
// The weights alpha are signed, so this need not converge. Unless the model gives the width and the
// regulariser, several are tried, and the one whose rollouts have the lowest cost is kept.
absl::StatusOr<SolveResult> SolveOnSamples(const PreparedProblem& prepared,
                                           const TransitionSample& sample,
                                           const ResourceLimits& limits, const Progress& progress);

}  // namespace klplan
