// Designs the LQR that settles a policy at its goal.
#pragma once

#include <optional>

#include "core/simulation/policy_selector.h"

namespace klplan {

// Finds the optimal steady state near the least cost-to-go, and the linear-quadratic feedback
// around it. Its region is the largest sublevel set that is clear of every constraint, and in which
// rollouts of at most `step_count` cost what the quadratic predicts. There is none for finite
// actions, or for a cost that is not smooth there.
std::optional<Regulator> DesignRegulator(const Policy& policy, int step_count);

// Offers the selector its incumbent with that regulator.
absl::Status OfferRegulator(PolicySelector& selector, const Progress& progress);

}  // namespace klplan
