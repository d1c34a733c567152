#include "core/task/condition_checks.h"

#include <deque>
#include <limits>
#include <numeric>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr int kMaxSatisfiabilityBoxCount = 4096;
constexpr int kWrapBoundaryProbeCount = 64;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// An unbounded interval is split at a point that moves outwards geometrically.
double ChooseSplit(double min, double max) {
  if (std::isfinite(min) && std::isfinite(max)) return std::midpoint(min, max);
  if (std::isfinite(min)) return min + 1 + std::abs(min);
  return std::isfinite(max) ? max - 1 - std::abs(max) : 0;
}

// Branch and bound. States beyond the ranges count, since conditions are tested there too.
bool IsProvablyEmpty(const Condition& condition, const StateSpace& space, Interval time) {
  StateBox whole = StateBox::CreateFromRanges(space);
  std::vector<int> axes;
  for (int i = 0; i < space.size(); ++i) {
    if (condition.expression().ReadsVariable(i)) axes.push_back(i);
    if (space.axes[i].periodic) continue;
    whole.min[i] = -kUnbounded;
    whole.max[i] = kUnbounded;
  }
  std::deque<std::pair<StateBox, size_t>> boxes = {{whole, 0}};  // With their depths.
  for (int count = 0; !boxes.empty(); ++count, boxes.pop_front()) {
    const auto [box, depth] = boxes.front();
    if (!condition.MayHold(box, time)) continue;
    if (count >= kMaxSatisfiabilityBoxCount || axes.empty() || condition.AlwaysHolds(box, time))
      return false;
    const int axis = axes[depth % axes.size()];
    const double split = ChooseSplit(box.min[axis], box.max[axis]);
    boxes.emplace_back(box, depth + 1).first.max[axis] = split;
    boxes.emplace_back(box, depth + 1).first.min[axis] = split;
  }
  return true;
}

// Whether the unwrapped expression describes an interval that contains one end of the angle's
// range, of which wrapping discards a part, as in abs(theta - pi) < 0.2.
bool IsTruncatedByWrapping(const Condition& condition, const StateSpace& space, int angle) {
  const StateAxis& axis = space.axes[angle];
  for (int probe = 0; probe < kWrapBoundaryProbeCount; ++probe) {
    std::array<double, kMaxStates + 1> variables{};
    const BoundedVector fractions = GetLowDiscrepancyPoint(probe, space.size());
    for (int i = 0; i < space.size(); ++i) {
      const StateAxis& other = space.axes[i];
      if (std::isfinite(other.width())) variables[i] = other.min + fractions[i] * other.width();
    }
    const auto holds_at = [&](double value) {
      variables[angle] = value;
      return condition.expression().Evaluate(variables) != 0;
    };
    // Large enough that an interval which ends at a rounded pi is not affected.
    const double overhang = 0.003 * axis.width();
    for (const auto& [end, sign] : {std::pair(axis.max, 1.0), {axis.min, -1.0}}) {
      const double beyond = end + sign * overhang;
      if (holds_at(beyond) && !holds_at(axis.Wrap(beyond)) && !holds_at(end + sign * axis.width()))
        return true;
    }
  }
  return false;
}

absl::Status CheckCondition(const char* field, const std::string& text, const Condition& condition,
                            const StateSpace& space, Interval time) {
  std::string remedy = "Check its comparisons";
  bool is_truncated = false;
  for (int i = 0; i < space.size() && !is_truncated; ++i) {
    const StateAxis& axis = space.axes[i];
    if (!axis.periodic || !condition.expression().ReadsVariable(i)) continue;
    remedy = fmt::format(
        "The angle \"{0}\" is wrapped into [{1:.4g}, {2:.4g}). Write an interval of it as "
        "abs(wrap({0} - center)) < radius",
        axis.name, axis.min, axis.max);
    is_truncated = IsTruncatedByWrapping(condition, space, i);
  }
  if (IsProvablyEmpty(condition, space, time))
    return MakeInvalidArgumentError("{}: \"{:.200}\" can never hold. {}.", field, text, remedy);
  if (!is_truncated) return absl::OkStatus();
  return MakeInvalidArgumentError("{}: a part of \"{:.200}\" can never hold. {}.", field, text,
                                  remedy);
}

}  // namespace

absl::Status CheckConditions(const Task& task, const Spaces& spaces) {
  KLPLAN_TRY(const Costs costs, Costs::Create(task.spec, spaces));
  const Interval time{0, task.horizon * spaces.dt};
  for (int i = 0; i < task.spec.terminal_size(); ++i) {
    KLPLAN_CHECK(CheckCondition("terminal.when", task.spec.terminal(i).when(),
                                costs.terminals()[i].when, spaces.state, time));
  }
  for (int i = 0; i < task.spec.forbidden_size(); ++i) {
    KLPLAN_CHECK(CheckCondition("forbidden", task.spec.forbidden(i), costs.forbidden()[i],
                                spaces.state, time));
  }
  if (!costs.success()) return absl::OkStatus();
  return CheckCondition("success", task.spec.success(), *costs.success(), spaces.state, time);
}

}  // namespace klplan
