// The search for the best action, for finite, bounded and KL actions alike.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "core/space/spaces.h"

namespace klplan {

// The minmod limiter of the second differences at two grid points. It is exact for a parabola, and
// never interpolates a steep cost below its minimum on the grid.
inline double LimitSecondDifference(double first, double second) {
  return first > 0 ? std::clamp(second, 0.0, first) : std::clamp(second, first, 0.0);
}

// A grid point plus an offset along each continuous axis, in grid spacings.
struct InterpolatedAction {
  int grid_index = 0;
  std::array<double, kMaxActions> offset{};  // From -1 to 1.
  double value = std::numeric_limits<double>::infinity();
};

// Grid points are the actions at which the model is evaluated: every combination of the finite
// values and of evenly spaced points along each continuous action.
class ActionGrid {
 public:
  ActionGrid() = default;
  // `levels` has the ascending grid points of each action.
  ActionGrid(const ActionSpace& space, std::vector<Vector> levels);

  int size() const { return static_cast<int>(grid_points_.size()); }
  const std::vector<BoundedVector>& grid_points() const { return grid_points_; }
  const std::vector<Vector>& levels() const { return levels_; }
  int continuous_count() const { return static_cast<int>(continuous_axes_.size()); }
  BoundedVector GetAction(const InterpolatedAction& choice) const;
  // The inverse of GetAction, for an action within the grid.
  InterpolatedAction LocateAction(const BoundedVector& action) const;
  const BoundedVector& min_action() const { return grid_points_.front(); }
  const BoundedVector& max_action() const { return grid_points_.back(); }

  // The grid points between which one axis of a choice lies.
  struct Segment {
    int neighbour = 0;
    double interpolation_weight = 0;  // From the grid point (0) to that neighbour (1).
    int first = 0;  // The first of four grid points around the segment, or of three if that is all.
    int stride = 0;
    bool has_four_points = false;
    int axis = 0;
  };

  // Calls body(segment) for each axis along which the choice has left its grid point.
  template <typename Body>
  void ForEachSegment(const InterpolatedAction& choice, const Body& body) const {
    for (const ContinuousAxis& continuous_axis : continuous_axes_) {
      const double offset = choice.offset[continuous_axis.axis];
      if (offset == 0) continue;
      const int index = indices_[choice.grid_index][continuous_axis.axis];
      const int first =
          std::max(0, std::min(index - (offset > 0 ? 1 : 2), continuous_axis.count - 4));
      body(Segment{
          choice.grid_index + (offset > 0 ? continuous_axis.stride : -continuous_axis.stride),
          std::abs(offset), choice.grid_index + (first - index) * continuous_axis.stride,
          continuous_axis.stride, continuous_axis.count > 3, continuous_axis.axis});
    }
  }

  // Scans the grid points, then refines the best by parabolas along each continuous axis, `passes`
  // times. Ties go to the grid point nearest the safe action.
  template <typename GridObjective, typename InterpolatedObjective>
  InterpolatedAction Minimize(int passes, const GridObjective& evaluate_grid_point,
                              const InterpolatedObjective& evaluate_interpolated) const {
    std::array<double, kMaxActionCombinations> values;
    for (int grid_index = 0; grid_index < size(); ++grid_index)
      values[grid_index] = evaluate_grid_point(grid_index);
    InterpolatedAction best{.grid_index = scan_order_.front()};
    for (const int grid_index :
         scan_order_) {  // Without a branch, which would often be mispredicted.
      best.grid_index +=
          static_cast<int>(values[grid_index] < best.value) * (grid_index - best.grid_index);
      best.value = std::min(best.value, values[grid_index]);
    }
    bool moved = false;
    double step = 0.5;
    for (int pass = 0; pass < passes; ++pass, step /= 2) {
      for (const ContinuousAxis& continuous_axis : continuous_axes_) {
        const int index = indices_[best.grid_index][continuous_axis.axis];
        const double low = index > 0 ? -1 : 0;
        const double high = index < continuous_axis.count - 1 ? 1 : 0;
        const InterpolatedAction from = best;
        const auto evaluate_offset = [&](double offset) {
          InterpolatedAction choice = from;
          choice.offset[continuous_axis.axis] = offset;
          choice.value = evaluate_interpolated(choice);
          if (choice.value < best.value) best = choice;
          return choice.value;
        };
        double vertex = 0;
        if (pass == 0 && !moved) {
          const int centre = std::clamp(index, 1, continuous_axis.count - 2) - index;
          const double* middle = &values[best.grid_index + centre * continuous_axis.stride];
          vertex = centre + FindParabolaMinimum(middle[-continuous_axis.stride], *middle,
                                                middle[continuous_axis.stride]);
        } else {
          const double current_offset = from.offset[continuous_axis.axis];
          if (current_offset + step > high) {
            vertex = current_offset - step +
                     step * FindParabolaMinimum(evaluate_offset(current_offset - 2 * step),
                                                evaluate_offset(current_offset - step), from.value);
          } else if (current_offset - step < low) {
            vertex = current_offset + step +
                     step * FindParabolaMinimum(from.value, evaluate_offset(current_offset + step),
                                                evaluate_offset(current_offset + 2 * step));
          } else {
            vertex = current_offset +
                     step * FindParabolaMinimum(evaluate_offset(current_offset - step), from.value,
                                                evaluate_offset(current_offset + step));
          }
        }
        vertex = std::clamp(vertex, low, high);
        if (!std::isnan(vertex) && vertex != from.offset[continuous_axis.axis])
          evaluate_offset(vertex);
        moved = moved || best.value < from.value;
      }
      if (!moved) break;
    }
    return best;
  }

 private:
  struct ContinuousAxis {
    int axis = 0;
    int count = 0;
    int stride = 0;
  };

  // Where the parabola through (-1, before), (0, middle) and (1, after) is least; NaN if nowhere.
  static double FindParabolaMinimum(double before, double middle, double after) {
    const double second_difference = before - 2 * middle + after;
    return second_difference > 0 ? (before - after) / (2 * second_difference)
                                 : std::numeric_limits<double>::quiet_NaN();
  }

  std::vector<Vector> levels_;
  std::vector<ContinuousAxis> continuous_axes_;  // The continuous axes.
  std::vector<BoundedVector> grid_points_;
  std::vector<std::array<int, kMaxActions>> indices_;
  std::vector<int> scan_order_;
};

}  // namespace klplan
