// Lower bounds that a task's expressions imply, by interval branch and bound.
#pragma once

#include "core/space/spaces.h"
#include "core/task/task.h"

namespace klplan {

// A lower bound on `cost` per second over the state ranges, the action limits and the horizon, up
// to rounding. The KL control cost is non-negative, so it is ignored. May be -infinity.
// Under `method: riccati`, whose plans are not confined, all ranges and limits are unbounded.
double ComputeRunningCostLowerBound(const Task& task, const Spaces& spaces);

// A lower bound on the cost-to-go of every state, at every step of a finite horizon, under every
// policy. It is -infinity where none follows, and 0 under `average`, whose values are relative to
// the best state.
double ComputeValueLowerBound(const Task& task, const Spaces& spaces);

}  // namespace klplan
