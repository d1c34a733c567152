// Policy iteration with exact evaluation, which on a chain is Newton's method in v.
#pragma once

#include "core/finite/solvers/solution.h"

namespace klplan::finite {

// Each function requires finite values at all states, and terminates when the Bellman residual
// reaches `tolerance` or rounding error.

Solution SolveDiscounted(const StageProblem& stage, double tolerance, const SolveContext& context);

// Returns the optimal proper policy: one that terminates with probability 1.
Solution SolveFirstExit(const StageProblem& stage, double tolerance, const SolveContext& context);

// Every state must be able to reach every other. Starts from `values`.
Solution SolveCommunicating(const StageProblem& stage, Vector values, double tolerance,
                            const SolveContext& context);

}  // namespace klplan::finite
