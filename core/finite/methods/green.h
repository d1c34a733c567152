// A basis for every terminal cost of one first-exit problem.
//
// The Green's function G = inverse(I - M) N takes terminal desirabilities to all the others. Its
// rows span hundreds of orders of magnitude, and an error in v is a relative error in z, so each
// row is divided by its sum. That leaves the distribution of the exit under the policy for no
// terminal cost. Its right singular vectors are the basis, with each terminal state weighted by its
// exit frequency. Without the weights, they would vanish at rarely reached terminal states.
#pragma once

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// Returns the exact solution with its basis. A `rank` of 0 selects the default, 10.
absl::StatusOr<SolveResult> SolveWithGreenBasis(const Problem& problem, Id rank,
                                                const SolveContext& context);

// Approximates the solution for the terminal costs of `task` from the basis of `base`.
absl::StatusOr<SolveResult> SolveFromGreenBasis(const Policy& base, const v1::TaskSpec& task);

}  // namespace klplan::finite
