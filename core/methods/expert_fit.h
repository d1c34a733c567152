// The regression of an expert's actions on the gradient of a cost-to-go.
#pragma once

#include "core/base/progress.h"
#include "core/embedding/ridge.h"
#include "core/policy/problem.h"

namespace klplan {

// Sigma points around `mean`, whose unweighted average is the expectation to second order.
std::vector<BoundedVector> MakeSigmaPoints(const Dynamics& dynamics, const BoundedVector& state,
                                           const BoundedVector& mean);

// Actions are measured in units of the square root of Sigma0.
class ExpertFit {
 public:
  // Chooses the kernel's width and ridge on validation blocks. The problem must outlive the result.
  static absl::StatusOr<ExpertFit> Create(const Problem& problem, const Transitions& expert,
                                          const Progress& progress);

  // The actions show only the slopes along the states that they drive. Among the costs-to-go that
  // fit as well, this takes the one whose state cost varies least.
  void MinimizeCostVariance();

  KernelMap MakeCostToGo() const { return basis_.MakeKernelMap(encoder_, coefficients_); }
  // The expert's action in each state, a column each, in its own units.
  Matrix PredictActions(const std::vector<BoundedVector>& states) const;
  // The standard deviation of that action's error, as a fraction of a typical one.
  Vector ComputeRelativeErrors(const std::vector<BoundedVector>& states) const;
  void Describe(v1::InverseReport& report) const;

 private:
  explicit ExpertFit(const Problem& problem);

  Matrix ComputeFeatures(const std::vector<BoundedVector>& states) const;
  // The action that each feature calls for: a row for each action and, within that, each state.
  Matrix ComputeActionFeatures(const std::vector<BoundedVector>& states,
                               const std::vector<BoundedVector>& actions) const;
  std::array<NormalEquations, 2> SumHalves(const Transitions& expert, bool logged) const;

  const Problem* problem_;
  Encoder encoder_;
  Matrix root_;  // Of Sigma0, lower triangular.
  Basis basis_;
  NormalEquations sums_{0, 0};
  RidgeRegularization penalty_;
  Vector coefficients_;
  double rows_ = 0;
};

}  // namespace klplan
