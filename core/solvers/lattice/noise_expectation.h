#pragma once

#include <vector>

#include "core/embedding/dynamics.h"
#include "core/space/lattice.h"

namespace klplan {

// The expectation over Gaussian noise, for values on a lattice.
//
// The covariance is split into three-point stencils along the lattice's axes and diagonals. Their
// weights are positive, which keeps the backup monotone, and they add no noise in a direction that
// has none.
class NoiseExpectationOperator {
 public:
  NoiseExpectationOperator(const Lattice& lattice, const Dynamics& dynamics, int steps,
                           double out_of_range_penalty);

  // Returns E values(x + noise), which is valid until the next call.
  const Vector& Apply(const Vector& values);

 private:
  struct StencilEntry {
    std::array<int32_t, 2> neighbours{};
    float probability = 0;  // Of each of them.
  };

  std::vector<std::vector<StencilEntry>> stencils_;  // By direction, and then by point.
  Vector outside_cost_;
  std::array<Vector, 2> buffers_;
};

}  // namespace klplan
