// The ranges that transitions cover, however unevenly.
#pragma once

#include <set>

#include "core/data/transitions.h"

namespace klplan {

struct ColumnRanges {
  // (values - low) / width.
  BoundedVector Normalize(const BoundedVector& values) const {
    return (values - low).cwiseQuotient(width);
  }

  BoundedVector low;
  BoundedVector width;  // Positive.
  BoundedVector
      resolution;  // The smallest gap between two extreme values, as a fraction of `width`.
};

struct DataRanges {
  ColumnRanges state;
  ColumnRanges action;
};

// Estimates each range from its k-th smallest and k-th largest distinct values. Unlike quantiles,
// these do not change when data is added at one point. A state's value counts only as far as its
// successor confirms it, which excludes single-sample outliers however many they are.
class RangeEstimator final : public TransitionSink {
 public:
  // Forwards each transition to `next`. The arguments must outlive the estimator.
  RangeEstimator(const Spaces& spaces, TransitionSink& next);

  DataRanges GetRanges() const;

 private:
  struct Extremes {
    void AddValues(double first, double second);

    std::set<double> smallest;
    std::set<double> negated_largest;
  };

  static ColumnRanges GetColumnRanges(const std::vector<Extremes>& columns);
  void Take(const BoundedVector& state, const BoundedVector& action,
            const BoundedVector& successor) override;

  const StateSpace& space_;
  TransitionSink& next_;
  std::vector<Extremes> states_;
  std::vector<Extremes> actions_;
};

}  // namespace klplan
