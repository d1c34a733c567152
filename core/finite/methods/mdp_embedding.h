#pragma once

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// Solves an MDP through a chain in which q(x) + KL(p(.|x, a) || p(.|x)) = cost(x, a) for each
// action, and reports the agreement with the exact solution.
//
// If the equations underdetermine p, selects the p nearest to the mean of the actions'
// distributions in chi-squared distance. If they are inconsistent, uses least squares. The KL cost
// has a fixed scale, so the MDP's costs are first multiplied by `cost_scale` or, if that is 0, by
// the best power of 2. The policy is greedy with respect to the chain's cost-to-go.
absl::StatusOr<SolveResult> SolveByEmbedding(const Problem& mdp, double cost_scale,
                                             double tolerance, const SolveContext& context);

}  // namespace klplan::finite
