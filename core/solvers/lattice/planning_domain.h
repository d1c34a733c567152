// The part of the state ranges on which a lattice spends its resolution.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/simulation/rollouts.h"

namespace klplan {

// The ranges, except that one much wider than the data and the task's `starts` is cut to them. So
// ranges that the robot never approaches do not affect the policy.
StateSpace FindOperatingRegion(const Problem& problem, const FittedModel& fitted_model);

// `region`, widened until it includes every terminal set and the lowest running costs.
StateSpace IncludeGoals(const Problem& problem, const FittedModel& fitted_model, StateSpace region);

// The problem's domain, widened along each state at whose cut the rollouts arrived.
StateSpace WidenWhereConstrained(const Problem& problem, const RolloutResults& results);

// `domain` with every width multiplied by `factor`, within `ranges`.
StateSpace WidenDomain(StateSpace domain, const StateSpace& ranges, double factor);

bool HaveSameBounds(const StateSpace& first, const StateSpace& second);

}  // namespace klplan
