// A policy, evaluated on planes through its state space.
#pragma once

#include "core/policy/policy.h"

namespace klplan {

// States `x` (fastest) and `y` vary over their ranges, and the others are fixed. With one state,
// `x` equals `y` and the slice is a line.
struct PlaneSlice {
  int x = 0;
  int y = 0;
  BoundedVector fixed_state;
  std::vector<double> costs_to_go{};
  std::string statuses{};  // A digit for each point.
  // At each arrow: the rates of x and y under no action, and then under the policy's.
  std::vector<double> drifts{};
};

struct PlaneSlices {
  int point_count = 0;  // Along each side.
  int arrow_count = 0;
  std::vector<std::vector<double>> levels;  // The values at which each state can be fixed.
  std::vector<PlaneSlice> slices;           // For each pair of states and each choice of levels.
};

// The point and level counts decrease with the dimension. The levels include `reference_state`.
PlaneSlices SlicePolicy(const Policy& policy, const Spaces& spaces,
                        const BoundedVector& reference_state);

}  // namespace klplan
