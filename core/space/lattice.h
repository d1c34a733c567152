// A regular grid over the state space, and interpolation on it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "core/space/spaces.h"

namespace klplan {

inline constexpr int kMaxLatticeDimensions = 6;

// Calls body(std::integral_constant<int, dimensions>), so that inner loops are unrolled.
template <int D = 1, typename Body>
decltype(auto) DispatchOnDimensions(int dimensions, Body&& body) {
  if constexpr (D < kMaxLatticeDimensions) {
    if (dimensions != D) return DispatchOnDimensions<D + 1>(dimensions, std::forward<Body>(body));
  }
  return std::forward<Body>(body)(std::integral_constant<int, D>{});
}

// A position in the lattice: its cell's lowest corner, and its fractional coordinates in the cell.
template <int D>
struct Cell {
  int32_t corner = 0;
  std::array<float, D> fraction{};
};

// Every axis has one point more than it has cells. On an angle the last point repeats the first,
// so that the corners of every cell lie at the same offsets. The last axis varies fastest.
class Lattice {
 public:
  using Indices = std::array<int, kMaxLatticeDimensions>;

  Lattice() = default;
  Lattice(const StateSpace& space, std::vector<int> cells);

  int dimensions() const { return static_cast<int>(cells_.size()); }
  Index size() const { return size_; }
  const std::vector<int>& cells() const { return cells_; }
  bool periodic(int axis) const { return axes_[axis].periodic; }
  Index stride(int axis) const { return axes_[axis].stride; }
  double cells_per_unit(int axis) const { return axes_[axis].cells_per_unit; }

  Indices GetIndices(Index point) const;
  BoundedVector GetState(const Indices& indices) const;
  // Whether the point only repeats another, across an angle's wrap boundary.
  bool IsPeriodicDuplicate(const Indices& indices) const;

  // Calls body(point, indices) for each point in [begin, end).
  template <typename Body>
  void ForEach(Index begin, Index end, const Body& body) const {
    Indices indices = GetIndices(begin);
    for (Index point = begin; point < end; ++point) {
      body(point, std::as_const(indices));
      for (int axis = dimensions() - 1; axis >= 0 && ++indices[axis] > cells_[axis]; --axis) {
        indices[axis] = 0;
      }
    }
  }

  // The index along an axis, wrapped on angles and clamped elsewhere.
  int WrapAndClamp(int axis, int index) const {
    const int cells = cells_[axis];
    if (index >= 0 && index < cells) return index;
    return periodic(axis) ? (index % cells + cells) % cells : std::clamp(index, 0, cells);
  }

  // Finds the cell at `position`, which counts cells from the low end of each axis. Adds to
  // `outside` how far beyond the ranges that is, in widths of a range.
  template <int D>
  Cell<D> Locate(const std::array<double, D>& position, double& outside) const {
    Cell<D> cell;
    for (int i = 0; i < D; ++i) {
      const Axis& axis = axes_[i];
      double coordinate = position[i];
      if (!(coordinate >= 0 && coordinate < axis.cells)) [[unlikely]] {
        const double inside = WrapOrClampCoordinate(axis, coordinate);
        if (!axis.periodic) outside += std::abs(coordinate - inside) / axis.cells;
        coordinate = inside;
      }
      const auto cell_index = static_cast<int32_t>(coordinate);
      cell.corner += cell_index * axis.stride;
      cell.fraction[i] = static_cast<float>(coordinate - cell_index);
    }
    return cell;
  }

  template <int D>
  Cell<D> Locate(const BoundedVector& state, double& outside) const {
    std::array<double, D> position{};
    for (int i = 0; i < D; ++i) position[i] = (state[i] - axes_[i].min) * axes_[i].cells_per_unit;
    return Locate<D>(position, outside);
  }

  struct Sample {
    double value;             // By multilinear interpolation.
    double min_corner_value;  // Of the cell's corners.
  };

  // Interpolates `values`, one for each lattice point, at `cell`.
  template <int D>
  Sample Interpolate(const double* values, const Cell<D>& cell) const {
    const auto [value, min_corner_value] = InterpolateAxis<D, 0>(values + cell.corner, cell);
    return {value[0] + cell.fraction[D - 1] * (value[1] - value[0]),
            std::min(min_corner_value[0], min_corner_value[1])};
  }

 private:
  struct Axis {
    double min = 0;
    double cells = 0;
    double cells_per_unit = 0;
    int32_t stride = 0;
    bool periodic = false;
  };

  [[gnu::pure]] static double WrapOrClampCoordinate(const Axis& axis, double position);

  // Both ends of the last axis at once, as they lie side by side. The compiler's own vectors stay
  // in registers through the recursion, which Eigen's arrays do not.
  using Double2 = double __attribute__((vector_size(16)));
  struct PartialInterpolation {
    Double2 value;
    Double2 min_corner_value;
  };

  template <int D, int AxisIndex>
  PartialInterpolation InterpolateAxis(const double* corner, const Cell<D>& cell) const {
    if constexpr (AxisIndex == D - 1) {
      Double2 ends;
      std::memcpy(&ends, corner, sizeof(ends));
      return {ends, ends};
    } else {
      const PartialInterpolation low = InterpolateAxis<D, AxisIndex + 1>(corner, cell);
      const PartialInterpolation high =
          InterpolateAxis<D, AxisIndex + 1>(corner + axes_[AxisIndex].stride, cell);
      return {low.value + static_cast<double>(cell.fraction[AxisIndex]) * (high.value - low.value),
              low.min_corner_value < high.min_corner_value ? low.min_corner_value
                                                           : high.min_corner_value};
    }
  }

  std::vector<int> cells_;
  std::array<Axis, kMaxLatticeDimensions> axes_{};
  Index size_ = 0;
};

}  // namespace klplan
