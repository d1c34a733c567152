#include "core/preprocessing/action_limits.h"

#include <algorithm>

namespace klplan {
namespace {

// In widths of the allowed range. Limits are often a fraction of what the hardware has logged, but
// rarely below a twentieth.
constexpr double kMaxLimitExcess = 10;
// No measured motion is linear in every column for this many rows.
constexpr int kMinExtrapolatedRows = 50;

// Whether rows [begin, end) of `column` lie on a line, within 0.1% of its rise. Angles are
// unwrapped.
bool IsLinear(const NumberColumn& column, const StateAxis& axis, int begin, int end) {
  if (!column.present()) return true;
  Vector values = Vector::Zero(end - begin);
  for (int row = begin; row < end; ++row) {
    if (!column.has(row)) return false;
    if (row == begin) continue;
    values[row - begin] =
        values[row - begin - 1] + axis.ComputeDifference(column[row - 1], column[row]);
  }
  const double rise = values[values.size() - 1];
  return (values - Vector::LinSpaced(values.size(), 0, rise)).cwiseAbs().maxCoeff() <=
         1e-3 * std::abs(rise);
}

bool IsExtrapolated(const StateSpace& space, const TableColumns& columns,
                    const NumberColumn& action, int begin, int end) {
  // The end of the run is tested, since it may begin with measured rows.
  begin = std::max(begin, end - 2 * kMinExtrapolatedRows);
  if (end - begin < kMinExtrapolatedRows || !columns.successors.empty() ||
      action[begin] == action[end - 1] || !IsLinear(action, {}, begin, end)) {
    return false;
  }
  for (int i = 0; i < space.size(); ++i) {
    if (!IsLinear(columns.states[i], space.axes[i], begin, end)) return false;
  }
  return true;
}

}  // namespace

absl::Status CheckActionLimits(const Spaces& spaces, const TableColumns& columns) {
  for (int i = 0; i < spaces.action.size(); ++i) {
    const ActionAxis& axis = spaces.action.axes[i];
    const NumberColumn& action = columns.actions[i];
    const double width = axis.max - axis.min;
    if (!(width > 0)) continue;
    const auto compute_excess = [&](int row) {
      return action.has(row) ? std::max(axis.min - action[row], action[row] - axis.max) / width : 0;
    };
    for (int begin = 0, end = 0; begin < columns.rows; begin = end + 1) {
      int peak_row = begin;
      for (end = begin; end < columns.rows && compute_excess(end) > 0; ++end) {
        if (compute_excess(end) > compute_excess(peak_row)) peak_row = end;
      }
      if (end == begin) continue;
      const bool is_extrapolated = IsExtrapolated(spaces.state, columns, action, begin, end);
      if (!is_extrapolated && compute_excess(peak_row) <= kMaxLimitExcess) continue;
      return MakeInvalidArgumentError(
          "rows {} to {}: \"{}\" reaches {:.4g}, outside its limits of {} to {}{}. Remove rows "
          "that were not measured, or correct its `scale`. If the values are real, widen the "
          "limits for this upload with `klplan update`.",
          begin + 1, end, axis.name, action[peak_row], axis.min, axis.max,
          is_extrapolated ? ", and every column is extrapolated linearly" : "");
    }
  }
  return absl::OkStatus();
}

}  // namespace klplan
