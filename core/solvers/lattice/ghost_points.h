#pragma once

#include <vector>

#include "core/policy/problem.h"

namespace klplan {

inline BoundedVector GetCellWidths(const Lattice& lattice) {
  BoundedVector widths(lattice.dimensions());
  for (int i = 0; i < widths.size(); ++i) widths[i] = 1 / lattice.cells_per_unit(i);
  return widths;
}

// The lattice points just inside forbidden regions, and beside walls thinner than a cell. Each
// takes the greatest value among its neighbours outside, plus an increment.
//
// With their own values, interpolation would spread the violation penalty over the permitted part
// of their cells, or carry low values through a thin wall. The penalty is charged exactly instead,
// along each transition. A ghost point's increment includes it only if no action avoids the region
// from the boundary beside it, as when the velocity points inwards.
class GhostPoints {
 public:
  GhostPoints() = default;
  GhostPoints(const Problem& problem, const Lattice& lattice, int hold_steps, int first_step,
              double min_increment);

  void Fill(Vector& values) const;

 private:
  struct Ghost {
    Index point = 0;
    size_t sources_end = 0;  // Of its part of `sources_`.
    double increment = 0;
  };

  std::vector<Ghost> ghosts_;  // Outermost layer first.
  std::vector<Index> sources_;
};

}  // namespace klplan
