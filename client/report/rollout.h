// A policy in closed loop on its own model, without noise.
#pragma once

#include "core/policy/policy.h"

namespace klplan {

struct PlottedStep {
  double time = 0;
  BoundedVector state;  // Angles are unwrapped.
  ControlOutput control_output;
};

// Returns the centre of the ranges, or a nearby state with a much higher cost-to-go.
BoundedVector SelectInitialState(Controller& controller);

// Simulates until a terminal condition, convergence, or `seconds`. Returns uniformly subsampled
// steps, and the last step.
std::vector<PlottedStep> SimulatePlottedRollout(const Policy& policy, const BoundedVector& start,
                                                double seconds);

}  // namespace klplan
