#include "core/space/lattice.h"

#include <utility>

namespace klplan {

Lattice::Lattice(const StateSpace& space, std::vector<int> cells)
    : cells_(std::move(cells)), size_(1) {
  for (int i = dimensions() - 1; i >= 0; --i) {
    const StateAxis& axis = space.axes[i];
    axes_[i] = {axis.min, static_cast<double>(cells_[i]), cells_[i] / axis.width(),
                static_cast<int32_t>(size_), axis.periodic};
    size_ *= cells_[i] + 1;
  }
}

Lattice::Indices Lattice::GetIndices(Index point) const {
  Indices indices{};
  for (int i = 0; i < dimensions(); ++i) {
    indices[i] = static_cast<int>(point / stride(i) % (cells_[i] + 1));
  }
  return indices;
}

BoundedVector Lattice::GetState(const Indices& indices) const {
  BoundedVector state(dimensions());
  for (int i = 0; i < dimensions(); ++i) {
    state[i] = axes_[i].min + WrapAndClamp(i, indices[i]) / axes_[i].cells_per_unit;
  }
  return state;
}

bool Lattice::IsPeriodicDuplicate(const Indices& indices) const {
  for (int i = 0; i < dimensions(); ++i) {
    if (periodic(i) && indices[i] == cells_[i]) return true;
  }
  return false;
}

double Lattice::WrapOrClampCoordinate(const Axis& axis, double position) {
  if (axis.periodic) return WrapInto(position, 0, axis.cells);
  // Written so that a NaN position also maps into the lattice.
  return position > 0 ? axis.cells * (1 - 1e-12) : 0;
}

}  // namespace klplan
