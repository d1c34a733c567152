// Where an LQR may take over from a policy's search.
#pragma once

#include "core/policy/policy.h"

namespace klplan {

// `exact` with the greatest level that rollouts of at most `step_count` verify. There is none if
// every level fails, or if the policy does better by leaving the equilibrium.
std::optional<Regulator> EstimateRegionOfAttraction(const Policy& policy, const Regulator& exact,
                                                    int step_count);

}  // namespace klplan
