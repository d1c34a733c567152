// Limits the data at operating points, such as hours at rest or at the goal. That data would
// otherwise set every scale of the fit, and turn the informative transitions into outliers.
#pragma once

#include "core/data/block_sink.h"
#include "core/preprocessing/data_ranges.h"

namespace klplan {

class DenseRegions {
 public:
  DenseRegions(const Spaces& spaces, const DataRanges& ranges);

  // Adds each small region that holds far more of `sample` than its surroundings do. Returns
  // whether it added one.
  bool AddRegions(const Transitions& sample);

  // Reads `source` once to count the transitions in the regions. Returns a source that subsamples
  // them, in blocks, down to a fraction of the transitions elsewhere. Returns an empty function if
  // no region exceeds its limit, or if there is too little data elsewhere.
  absl::StatusOr<TransitionSource> LimitDensity(const TransitionSource& source) const;

 private:
  struct Region {
    BoundedVector centre;  // As returned by GetPosition.
    double radius = 0;
  };

  // The normalised states that the dynamics depend on, or the actions if there are none.
  BoundedVector GetPosition(const BoundedVector& state, const BoundedVector& action) const;
  // |first - second| for each coordinate, along the shortest arc on angles.
  BoundedVector ComputeOffsets(const BoundedVector& first, const BoundedVector& second) const;
  double ComputeDistanceToRegions(const BoundedVector& position) const;
  // Each region is divided into shells, each with half the radius of the last, so that a dense core
  // does not displace the sparse data around it. Returns the block's shell, or the shell count if
  // it lies in no region.
  size_t FindShell(std::span<const Transition> block) const;

  StateSpace space_;
  DataRanges ranges_;
  std::vector<int> state_indices_;
  BoundedVector periods_;  // Of the position's coordinates. Infinite where one is not periodic.
  double resolution_;      // That of the finest coordinate.
  std::vector<Region> regions_;
};

}  // namespace klplan
