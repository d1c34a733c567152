// Warm-starts a solve from the previous policy after a small increase in data.
#pragma once

#include "core/solvers/lattice/lattice_solver.h"
#include "klplan/v1/policy_service.pb.h"

namespace klplan {

// The previous policy and its report.
struct WarmStart {
  const Policy& policy;
  const v1::PolicyInfo& info;
};

// Returns nullopt unless the model and the task equal those of `warm_start`, the data has grown by
// at most half since the last cold start, and the rollouts have not regressed.
absl::StatusOr<std::optional<SolveResult>> SolveWithWarmStart(const PreparedProblem& defined,
                                                              const FittedModel& fitted_model,
                                                              const WarmStart& warm_start,
                                                              const ResourceLimits& limits,
                                                              const Progress& progress);

}  // namespace klplan
