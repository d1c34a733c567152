// The cost-to-go as a few Gaussians, each with its own mean and covariance.
#pragma once

#include "core/policy/smooth_value_functions.h"

namespace klplan {

// exp(-v / T) is the sum over bases of exp(-c - |L z - b|^2 / 2), for the features z of
// EncodeRanges and a lower triangular L. With T = 1 that sum is the desirability itself.
//
// A basis's parameters are c and then, for each row i of L, b[i] and L(i, 0) to L(i, i).
class BasesValueFunction final : public SmoothValueFunction {
 public:
  static constexpr int kMaxBasisCount = 200;
  static Index CountParameters(Index features) { return 1 + features * (features + 3) / 2; }

  // `parameters` has a column for each basis.
  BasesValueFunction(const StateSpace& space, double out_of_range_penalty, Matrix parameters,
                     double temperature);

  // The value inside the ranges. Writes its derivative in each parameter.
  double Differentiate(const BoundedVector& state, double* derivatives) const;

  size_t GetMemoryBytes() const override { return sizeof(double) * parameters_.size(); }
  const Matrix& parameters() const { return parameters_; }
  double temperature() const { return temperature_; }

 private:
  double EvaluateInRange(const BoundedVector& state, int step) const override;

  Encoder encoder_;
  int features_;
  Matrix parameters_;
  Matrix by_basis_;  // Their transpose, so that loops run over the bases.
  double temperature_;
};

}  // namespace klplan
