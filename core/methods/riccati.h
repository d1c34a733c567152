// Linear-quadratic primitives: finite horizons in closed form.
#pragma once

#include "core/simulation/validation.h"

namespace klplan {

// Rejects a task or a space that cannot be linear-quadratic.
absl::Status CheckRiccati(const Spaces& spaces, const Task& task, double max_memory_bytes);

// Solves by the Riccati recursion, in any number of states. Rejects dynamics that are not linear,
// and costs that are not quadratic.
absl::StatusOr<SolveResult> SolveByRiccati(const PreparedProblem& prepared,
                                           const Progress& progress);

}  // namespace klplan
