// The conditional mean embedding of a robot's increments (thesis, theorem 4.2 and algorithm 1).
#pragma once

#include "core/base/progress.h"
#include "core/data/transitions.h"
#include "core/embedding/dynamics.h"
#include "core/embedding/ridge.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Transitions chosen at random, a column each, or all of them if they are few.
struct TransitionSample {
  Index size() const { return states.cols(); }

  Matrix states;
  Matrix actions;
  Matrix increments;
};

struct FittedModel {
  // The standard deviation of the mean's own error, in units of `scales`: a row for each row of
  // encoded inputs, and a column for each state.
  Matrix ComputeUncertainty(const Matrix& inputs) const;

  // The typical covariance, in units of `scales`.
  Matrix ComputeScaledNoise() const;
  // The kernel mean of the sample (the thesis's equation 4.5), scaled to be a density over the
  // states that the dynamics read. Its width is the user's, or else follows Scott's rule.
  double EstimateDensity(const Spaces& spaces, const BoundedVector& state) const;

  Dynamics dynamics;
  KernelMap linear_part;                           // Fitted alone, as a baseline.
  std::vector<KernelMap> cross_validation_models;  // Each fitted without one fold of the data.
  TransitionSample sample;
  Vector scales;  // The typical size of each state's increment.

  Matrix action_noise;  // Sigma0. Empty where the noise is negligible.
  Vector low;           // The range that the data covers, without its outliers.
  Vector high;

  // The posterior of the coefficients is variances[i] * inverse(gram + penalties[i]).
  Basis basis;
  Matrix gram;
  std::vector<RidgeRegularization> penalties;
  Vector variances;

  v1::FitReport report;
  std::string control_defect;  // Why no policy may be solved on this model. Empty if one may.
};

// Returns FAILED_PRECONDITION, with the cause and the remedy, if the model explains nothing, lacks
// a state or a large delay, has a false `invariant`, or has an action that is not identifiable.
absl::Status CheckModelSupportsControl(const FittedModel& fitted_model);

// Fits the mean increment with a linear kernel plus one of the chosen kind, and the noise from what
// is left. It tunes itself on a bounded sample and then passes over all rows, so time is linear in
// the rows, and memory does not grow with them. See PrepareTrainingSet for the rows that count.
absl::StatusOr<FittedModel> FitDynamicsModel(const Spaces& spaces, const TransitionSource& source,
                                             const Progress& progress);

}  // namespace klplan
