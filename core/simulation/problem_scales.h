// The scales of a problem, from which the solver sets everything that a user would have tuned.
#pragma once

#include "core/policy/problem.h"

namespace klplan {

struct ProblemScales {
  Matrix speeds;           // Widths of the domain (rows) traversed in one dt, at each probe.
  double traversal_steps;  // Steps in which the slowest state typically traverses the domain.
  double traversal_cost;   // The cost of doing so, plus the spread of the terminal costs.
  double min_running_cost;
  double running_cost_scale;  // The spread of the cost per second; where runs end, its size.
  double min_terminal_cost;   // Of the terminal and final costs, and zero.
  double max_terminal_cost;
};

// Probes the model and the cost all over the domain. Returns INVALID_ARGUMENT for a cost that is
// not finite, or that jumps where an angle wraps.
absl::StatusOr<ProblemScales> EstimateProblemScales(const Problem& problem);

// Point `index` of a low-discrepancy sequence over `space`.
BoundedVector GetProbeState(const StateSpace& space, int index);

// The spread of most of `costs` above their minimum. Barriers and rare extremes do not affect it.
double ComputeCostSpread(const Vector& costs);

absl::Status MakeNonFiniteCostError(const Spaces& spaces, const BoundedVector& state,
                                    const BoundedVector& action);

}  // namespace klplan
