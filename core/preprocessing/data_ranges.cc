#include "core/preprocessing/data_ranges.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace klplan {
namespace {

// The k of the order statistics: it excludes sentinel values and short bursts of outliers.
constexpr size_t kExtremeValueCount = 16;

void InsertIfAmongSmallest(double value, std::set<double>& smallest) {
  if (smallest.size() == kExtremeValueCount && value >= *smallest.rbegin()) return;
  smallest.insert(value);
  if (smallest.size() > kExtremeValueCount) smallest.erase(std::prev(smallest.end()));
}

double FindMinGap(const std::set<double>& values) {
  double min_gap = std::numeric_limits<double>::infinity();
  for (const auto& [lower, upper] : std::views::pairwise(values)) {
    min_gap = std::min(min_gap, upper - lower);
  }
  return min_gap;
}

}  // namespace

void RangeEstimator::Extremes::AddValues(double first, double second) {
  InsertIfAmongSmallest(std::max(first, second), smallest);
  InsertIfAmongSmallest(-std::min(first, second), negated_largest);
}

RangeEstimator::RangeEstimator(const Spaces& spaces, TransitionSink& next)
    : space_(spaces.state),
      next_(next),
      states_(spaces.state.size()),
      actions_(spaces.action.size()) {}

void RangeEstimator::Take(const BoundedVector& state, const BoundedVector& action,
                          const BoundedVector& successor) {
  for (int i = 0; i < space_.size(); ++i) {
    states_[i].AddValues(space_.axes[i].Wrap(state[i]), space_.axes[i].Wrap(successor[i]));
  }
  for (Index i = 0; i < action.size(); ++i) actions_[i].AddValues(action[i], action[i]);
  next_.Add(state, action, successor);
}

ColumnRanges RangeEstimator::GetColumnRanges(const std::vector<Extremes>& columns) {
  const Index count = std::ssize(columns);
  ColumnRanges ranges{BoundedVector::Zero(count), BoundedVector::Ones(count),
                      BoundedVector::Ones(count)};
  for (Index i = 0; i < ranges.low.size(); ++i) {
    const auto& [smallest, negated_largest] = columns[i];
    if (smallest.empty()) continue;
    double low = *smallest.rbegin();
    double high = -*negated_largest.rbegin();
    const double min_gap = std::min(FindMinGap(smallest), FindMinGap(negated_largest));
    // In a column with few distinct values, the k-th is no longer near the extreme.
    if (high - low < 2 * kExtremeValueCount * min_gap) {
      low = *smallest.begin();
      high = -*negated_largest.begin();
    }
    ranges.low[i] = low;
    if (high != low) ranges.width[i] = std::abs(high - low);
    ranges.resolution[i] = min_gap / ranges.width[i];
  }
  return ranges;
}

DataRanges RangeEstimator::GetRanges() const {
  return {GetColumnRanges(states_), GetColumnRanges(actions_)};
}

}  // namespace klplan
