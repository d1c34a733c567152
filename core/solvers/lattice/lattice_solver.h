// The default method: lattices, with no settings.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/simulation/validation.h"
#include "core/solvers/resource_limits.h"

namespace klplan {

// Returns RESOURCE_EXHAUSTED for a task whose lattice cannot fit in `max_memory_bytes`.
absl::Status CheckLatticeSize(const Spaces& spaces, const v1::TaskSpec& task,
                              double max_memory_bytes);

// Chooses the domain and the action ranges, and solves on ever finer lattices until rollouts stop
// improving. Then chooses the regulator, the look-ahead and local policies by rollouts too.
absl::StatusOr<SolveResult> SolveOnLattice(const PreparedProblem& defined,
                                           const FittedModel& fitted_model,
                                           const ResourceLimits& limits, const Progress& progress);

// Solves on the lattice of a stationary policy of the same task, from its cost-to-go and with its
// look-ahead. Returns no result if that lattice no longer suffices.
absl::StatusOr<std::optional<SolveResult>> SolveOnLatticeWithWarmStart(
    const PreparedProblem& defined, const FittedModel& fitted_model, const Policy& previous,
    const ResourceLimits& limits, const Progress& progress);

// A quick policy from one small lattice, without validation.
absl::StatusOr<Policy> SolveOnCoarseLattice(const PreparedProblem& prepared,
                                            double max_memory_bytes, const Progress& progress);

}  // namespace klplan
