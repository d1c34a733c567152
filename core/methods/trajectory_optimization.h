// Noise-free trajectories, and their optimisation by differential dynamic programming (DDP).
#pragma once

#include "core/base/progress.h"
#include "core/policy/policy.h"

namespace klplan {

struct StateTrajectory {
  int first_step = 0;
  std::vector<BoundedVector> states;  // One more than the actions. Angles are not wrapped.
  std::vector<BoundedVector> actions;
  double cost = 0;  // The user's, with any terminal or final cost.
  bool exits = false;
};

// For `steps`, or until the run ends.
StateTrajectory SimulateNoiseFree(const Policy& policy, const BoundedVector& start, int first_step,
                                  int steps);

// Moves the policy's own path, of at most `steps`, to the nearest maximum of the Onsager-Machlup
// probability: the least of cost + div(passive drift) dt / 2 + the cost-to-go at its end.
absl::Status OptimizeMostProbableTrajectory(const Policy& policy, int steps,
                                            StateTrajectory& trajectory, const Progress& progress);

}  // namespace klplan
