#pragma once

#include <utility>
#include <vector>

#include "core/expression/expression.h"
#include "core/space/spaces.h"

namespace klplan {

struct StateBox {
  static StateBox CreateAround(const BoundedVector& center, const BoundedVector& half_widths) {
    return {center - half_widths, center + half_widths};
  }
  static StateBox CreateHull(const BoundedVector& first, const BoundedVector& second,
                             const BoundedVector& margins) {
    return {first.cwiseMin(second) - margins, first.cwiseMax(second) + margins};
  }
  static StateBox CreateFromRanges(const StateSpace& space);

  BoundedVector min;
  BoundedVector max;
};

// A set of states, given by an expression of the states and then the time. Angles need not be
// wrapped. Immutable and thread-safe. No call allocates.
class Condition {
 public:
  Condition(Expression expression, const StateSpace& space);

  bool Holds(const BoundedVector& state, double time) const;

  // By interval arithmetic: `MayHold` is false only if no state of `box` satisfies the condition,
  // and `AlwaysHolds` is true only if all do.
  bool MayHold(const StateBox& box, Interval time) const;
  bool AlwaysHolds(const StateBox& box, Interval time) const;

  // Whether the condition holds within `margins` of the segment, to 1/64 of its length.
  bool IntersectsSegment(const BoundedVector& from, const BoundedVector& to,
                         const BoundedVector& margins, Interval time) const;

  // The first-order distance to the boundary in units of `deviations`; negative inside the set.
  double ComputeSignedDistance(const BoundedVector& state, const BoundedVector& deviations,
                               double time) const;

  const Expression& expression() const { return expression_; }

 private:
  using Variables = std::array<double, kMaxStates + 1>;

  Variables MakeVariables(const BoundedVector& state, double time) const;
  Interval ComputeBounds(const StateBox& box, Interval time, size_t first_angle = 0) const;
  bool Bisect(const BoundedVector& from, const BoundedVector& to, const BoundedVector& margins,
              Interval time, int depth) const;

  Expression expression_;
  std::vector<std::pair<int, StateAxis>> angles_;  // Those that the expression reads, by index.
};

}  // namespace klplan
