#pragma once

#include "core/embedding/ridge.h"

namespace klplan {

// Open-loop predictions along the data's own runs. Each step is predicted by the fold that held it
// out. The arguments must outlive this object.
class MultiStepValidator {
 public:
  MultiStepValidator(const Regression& regression, const Transitions& transitions,
                     const std::vector<Window>& windows);

  // The horizon in which the state typically moves 1.5 standard deviations. Zero if the data has no
  // consecutive transitions.
  int steps() const { return steps_; }
  // A row for each start, and a column for each state, in its own unit.
  Matrix ComputeErrors(const RidgeFit& fit) const;
  // The mean of log(1 + squared error), with errors normalised by kErrorFloor.
  double ComputeLoss(const RidgeFit& fit) const;

 private:
  const Regression& regression_;
  const Transitions& transitions_;
  const std::vector<Window>& windows_;
  int steps_;
};

}  // namespace klplan
