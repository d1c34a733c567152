// Student-t noise: how the fit resists outliers. Errors are in units of a typical increment, and
// have a row for each window and a column for each state.
#pragma once

#include "core/base/algebra.h"

namespace klplan {

// The robust standard deviation of each column, and at least the size below which no error is
// called an outlier.
Vector ComputeErrorScales(const Matrix& errors);

// Each row's weight in least squares: one for a typical row, and falling as 1 / error^2.
Vector ComputeStudentWeights(const Matrix& errors, const Vector& scales);

// Weights that exclude rows with an extreme value, before any fit can be pulled towards them.
Vector ComputeInitialWeights(const Matrix& features, const Matrix& targets);

// Student-t weights capped at 1. Each scale is twice the larger of the robust and the winsorised
// standard deviation, so that a nonlinear residual keeps its weight and an outlier loses it.
Vector ComputeResidualWeights(const Matrix& errors);

// The root mean square, with outliers clamped as by ComputeWinsorizedMoments.
double ComputeWinsorizedRms(const Vector& errors);

// Each error's negative log-likelihood, up to constants. It is quadratic below 1% of an increment,
// so that a fit which is near everywhere beats one that is exact in most places and far off in
// some.
Matrix ComputeStudentLoss(const Matrix& errors, const Vector& scales);

}  // namespace klplan
