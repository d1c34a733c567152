#pragma once

#include <absl/functional/function_ref.h>

#include "core/policy/action_grid.h"

namespace klplan {

struct EvaluatedAction {
  BoundedVector action;
  double value = 0;
};

// Minimises `objective` over the continuous actions, within the grid's range, by projected Newton
// steps on finite differences. The stencil shrinks at each iteration and the best point evaluated
// is returned, so it also acts as a pattern search where `objective` is not smooth. Allocates
// nothing.
EvaluatedAction RefineAction(const ActionSpace& space, const ActionGrid& grid,
                             const BoundedVector& initial, int iteration_count,
                             absl::FunctionRef<double(const BoundedVector&)> objective);

}  // namespace klplan
