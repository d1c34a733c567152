#include "core/policy/action_grid.h"

#include <numeric>
#include <utility>

namespace klplan {

ActionGrid::ActionGrid(const ActionSpace& space, std::vector<Vector> levels)
    : levels_(std::move(levels)) {
  int count = 1;
  BoundedVector widths(space.size());
  for (int axis = 0; axis < space.size(); ++axis) {
    const int level_count = static_cast<int>(levels_[axis].size());
    if (space.axes[axis].continuous()) continuous_axes_.push_back({axis, level_count, count});
    widths[axis] = levels_[axis][level_count - 1] - levels_[axis][0];
    count *= level_count;
  }
  for (int grid_index = 0; grid_index < count; ++grid_index) {
    BoundedVector& action = grid_points_.emplace_back(space.size());
    std::array<int, kMaxActions>& indices = indices_.emplace_back();
    for (Index axis = 0, quotient = grid_index; axis < space.size();
         quotient /= levels_[axis++].size()) {
      indices[axis] = static_cast<int>(quotient % levels_[axis].size());
      action[axis] = levels_[axis][indices[axis]];
    }
  }
  scan_order_.resize(count);
  std::ranges::iota(scan_order_, 0);
  std::ranges::stable_sort(scan_order_, {}, [&](int grid_index) {
    return (grid_points_[grid_index] - space.GetSafeAction()).cwiseQuotient(widths).squaredNorm();
  });
}

BoundedVector ActionGrid::GetAction(const InterpolatedAction& choice) const {
  BoundedVector action = grid_points_[choice.grid_index];
  for (const ContinuousAxis& continuous_axis : continuous_axes_) {
    const Vector& level = levels_[continuous_axis.axis];
    const double moved =
        action[continuous_axis.axis] + choice.offset[continuous_axis.axis] * (level[1] - level[0]);
    action[continuous_axis.axis] = std::clamp(moved, level[0], level[continuous_axis.count - 1]);
  }
  return action;
}

InterpolatedAction ActionGrid::LocateAction(const BoundedVector& action) const {
  InterpolatedAction choice;
  for (Index axis = 0, stride = 1; axis < action.size(); stride *= levels_[axis++].size()) {
    const Vector& level = levels_[axis];
    Index nearest = 0;
    (level.array() - action[axis]).abs().minCoeff(&nearest);
    choice.grid_index += static_cast<int>(nearest * stride);
    if (action[axis] != level[nearest])
      choice.offset[axis] = (action[axis] - level[nearest]) / (level[1] - level[0]);
  }
  return choice;
}

}  // namespace klplan
