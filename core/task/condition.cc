#include "core/task/condition.h"

#include <algorithm>

namespace klplan {
namespace {

constexpr int kSegmentBisectionDepth = 6;

}  // namespace

StateBox StateBox::CreateFromRanges(const StateSpace& space) {
  StateBox box{BoundedVector(space.size()), BoundedVector(space.size())};
  for (int i = 0; i < space.size(); ++i) {
    box.min[i] = space.axes[i].min;
    box.max[i] = space.axes[i].max;
  }
  return box;
}

Condition::Condition(Expression expression, const StateSpace& space)
    : expression_(std::move(expression)) {
  for (int i = 0; i < space.size(); ++i) {
    if (space.axes[i].periodic && expression_.ReadsVariable(i))
      angles_.emplace_back(i, space.axes[i]);
  }
}

Condition::Variables Condition::MakeVariables(const BoundedVector& state, double time) const {
  Variables variables;
  *std::ranges::copy(state, variables.begin()).out = time;
  for (const auto& [index, axis] : angles_) variables[index] = axis.Wrap(variables[index]);
  return variables;
}

bool Condition::Holds(const BoundedVector& state, double time) const {
  return expression_.Evaluate(MakeVariables(state, time)) != 0;
}

// A box that contains an angle's wrap boundary is evaluated as its two parts.
Interval Condition::ComputeBounds(const StateBox& box, Interval time, size_t first_angle) const {
  if (first_angle == angles_.size()) {
    std::array<Interval, kMaxStates + 1> variables;
    for (Index i = 0; i < box.min.size(); ++i) variables[i] = {box.min[i], box.max[i]};
    variables[box.min.size()] = time;
    return expression_.EvaluateBounds(variables);
  }
  const auto& [index, axis] = angles_[first_angle];
  const auto compute_part = [&](double min, double max) {
    StateBox part = box;
    part.min[index] = min;
    part.max[index] = max;
    return ComputeBounds(part, time, first_angle + 1);
  };
  const double width = box.max[index] - box.min[index];
  if (!(width < axis.width())) return compute_part(axis.min, axis.max);
  const double min = axis.Wrap(box.min[index]);
  if (min + width <= axis.max) return compute_part(min, min + width);
  const Interval upper = compute_part(min, axis.max);
  const Interval lower = compute_part(axis.min, min + width - axis.width());
  return {std::min(upper.min, lower.min), std::max(upper.max, lower.max)};
}

bool Condition::MayHold(const StateBox& box, Interval time) const {
  const Interval bounds = ComputeBounds(box, time);
  return bounds.min != 0 || bounds.max != 0;
}

bool Condition::AlwaysHolds(const StateBox& box, Interval time) const {
  const Interval bounds = ComputeBounds(box, time);
  return bounds.min > 0 || bounds.max < 0;
}

bool Condition::IntersectsSegment(const BoundedVector& from, const BoundedVector& to,
                                  const BoundedVector& margins, Interval time) const {
  return Bisect(from, to, margins, time, kSegmentBisectionDepth);
}

bool Condition::Bisect(const BoundedVector& from, const BoundedVector& to,
                       const BoundedVector& margins, Interval time, int depth) const {
  if (!MayHold(StateBox::CreateHull(from, to, margins), time)) return false;
  const BoundedVector midpoint = (from + to) / 2;
  return depth == 0 || Bisect(from, midpoint, margins, time, depth - 1) ||
         Bisect(midpoint, to, margins, time, depth - 1);
}

double Condition::ComputeSignedDistance(const BoundedVector& state, const BoundedVector& deviations,
                                        double time) const {
  Variables scales;
  *std::ranges::copy(deviations, scales.begin()).out = 0;
  const auto count = static_cast<size_t>(state.size()) + 1;
  return expression_.EvaluateSignedDistance({MakeVariables(state, time).data(), count},
                                            {scales.data(), count});
}

}  // namespace klplan
