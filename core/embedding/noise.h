// Estimates the process noise from the residuals of the mean.
#pragma once

#include "core/embedding/regression.h"

namespace klplan {

// The errors of a fitted mean on the data, and what they say of the noise.
class Residuals {
 public:
  // The arguments must outlive this object.
  Residuals(const Spaces& spaces, const Transitions& transitions, const Regression& regression,
            const KernelMap& dynamics);

  // The shortest window that leaves little sensor noise in the errors. White process noise has the
  // same variance per step at every length, whereas sensor noise averages out.
  int SelectWindowHalfWidth() const;

  struct Noise {
    Matrix state;  // The typical covariance over one dt.
    HeteroscedasticNoiseModel shape;
    // Sigma0: the covariance per second of the action that would explain it. Empty if negligible.
    Matrix action;
    double outlier_fraction = 0;
  };
  // Leaves out errors beyond four standard deviations, which hardly biases a Gaussian's.
  Noise EstimateNoise(int half_width_steps) const;

 private:
  // A row for each window, in units of a typical increment and of one step's noise.
  Matrix ComputeErrors(const std::vector<Window>& windows) const;
  Matrix EstimateActionNoise(const std::vector<Window>& windows, const Matrix& errors) const;
  // The scaled increment per unit of each action.
  Matrix ComputeActionJacobian(Predictor& predictor, KnownInputModel& known_inputs,
                               Index row) const;

  const Spaces& spaces_;
  const Transitions& transitions_;
  const Regression& regression_;
  const KernelMap& dynamics_;
};

}  // namespace klplan
