// Forecasts of a policy's closed loop on its own model.
#pragma once

#include "core/base/progress.h"
#include "core/policy/policy.h"
#include "klplan/v1/analysis_service.pb.h"

namespace klplan {

// Under a KL cost, the most probable path of the controlled diffusion. That is the optimal path of
// the deterministic problem whose cost per second gains half the passive drift's divergence, and
// which ends at the policy's cost-to-go. Under any other cost, the path without noise.
absl::StatusOr<v1::Trajectory> ComputeMostProbableTrajectory(const Policy& policy,
                                                             const v1::ForecastRequest& request,
                                                             const Progress& progress);

// The state's mean and deviation over time, from rollouts. A run that has ended stays where it is.
absl::StatusOr<std::vector<v1::Distribution>> ForecastDistributions(
    const Policy& policy, const v1::ForecastRequest& request, const Progress& progress);

}  // namespace klplan
