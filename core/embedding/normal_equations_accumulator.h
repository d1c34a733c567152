// The pass over all the data, which follows tuning.
#pragma once

#include <optional>

#include "core/base/progress.h"
#include "core/embedding/ridge.h"

namespace klplan {

// Sums the normal equations, weighting each window by its error under the tuned fit. The result
// does not depend on the threads.
class NormalEquationsAccumulator {
 public:
  // The arguments must outlive this object. `expected_count` is the number of transitions, for
  // progress.
  NormalEquationsAccumulator(const RidgeFit& tuned, Index expected_count, const Progress& progress);

  absl::Status Add(const Regression& regression, std::span<const Window> windows);
  // Adds a source's transitions a few at a time, in the units of `reference`.
  absl::Status Add(const Regression& reference, int half_width_steps,
                   const TransitionSource& source);

  NormalEquations SumFolds(std::optional<int> excluded_fold = std::nullopt) const;

  Index window_count = 0;

 private:
  NormalEquations ComputeNormalEquations(const Regression& regression,
                                         std::span<const Window> windows) const;

  std::vector<NormalEquations> lane_sums_;
  const RidgeFit& tuned_;
  const Vector scales_;
  const Index expected_count_;
  const Progress& progress_;
};

}  // namespace klplan
