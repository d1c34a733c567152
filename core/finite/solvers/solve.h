// Exact solutions of chains and MDPs, under each criterion.
#pragma once

#include "core/finite/solvers/solution.h"

namespace klplan::finite {

// Solves v = T v or, with no discount and no `must_exit`, v + gain = T v with min v = 0. The value
// is infinite at states that cannot avoid forbidden states, or cannot terminate under `must_exit`.
//
// `tolerance` bounds the value error under a discount, and otherwise the Bellman residual. Zero
// requests machine precision.
Solution SolveStationary(const StageProblem& stage, bool must_exit, double tolerance,
                         const SolveContext& context);

}  // namespace klplan::finite
