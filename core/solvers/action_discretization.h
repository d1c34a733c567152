// Where along each continuous action the model and the cost are evaluated.
#pragma once

#include "core/solvers/action_range.h"

namespace klplan {

// The size of a grid before any refinement.
int CountMinGridActions(const ActionSpace& space);

ActionGrid MakeUniformActionGrid(const ActionSpace& space, const ActionRange& range);

// Refines each action's axis until its effect and its cost can be interpolated along it.
ActionGrid ChooseActionGrid(const Problem& problem, const ActionRange& range);

// Of the change over an action's whole range.
inline constexpr double kInterpolationTolerance = 0.015;

// As fractions of that change.
struct InterpolationErrors {
  double increment = 0;
  double cost = 0;
};

// Of the problem's grid along a continuous action.
InterpolationErrors MeasureInterpolationErrors(const Problem& problem, int action_index);

}  // namespace klplan
