// The part of each continuous action's limits that a solver searches.
#pragma once

#include <optional>

#include "core/embedding/fitted_model.h"
#include "core/policy/problem.h"

namespace klplan {

struct ActionRange {
  BoundedVector min;
  BoundedVector max;
};

struct ActionRanges {
  ActionRange searched;
  ActionRange typical;  // What sets the scales of the problem.
};

// The limits, less the actions whose effect the model cannot predict and those so large that one
// step would cross much of the domain or cost more than it could gain. Limits beyond those
// therefore do not affect the policy. An unbounded action is searched over a few times what would
// cost as much as a bad state, or would cancel the drift. `radius_factor` widens the search, except
// where the model is uncertain. Below one, it only shortens the longest step.
absl::StatusOr<ActionRanges> ChooseActionRanges(const Problem& problem,
                                                const FittedModel& fitted_model,
                                                double radius_factor,
                                                const std::optional<BoundedVector>& steady_action);

}  // namespace klplan
