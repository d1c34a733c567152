// Statistics that are robust to outliers.
#pragma once

#include "core/base/algebra.h"

namespace klplan {

// The value below which `fraction` of `sample` lies.
double ComputeQuantile(Vector sample, double fraction);

// The standard deviation of zero-mean Gaussian errors, from the smallest three quarters of them.
double ComputeRobustDeviation(const Vector& errors);

struct MeanAndDeviation {
  double mean = 0;
  double deviation = 0;
};

// The mean and standard deviation, with values far beyond the 2% and 98% quantiles clamped.
MeanAndDeviation ComputeWinsorizedMoments(const Vector& sample);

// -log(sum(exp(-value))), without overflow. `values` must not be empty.
double ComputeSoftMinimum(ConstDoubleSpan values);

// Point `index` of an additive low-discrepancy sequence in the unit cube, which starts at its
// centre.
BoundedVector GetLowDiscrepancyPoint(int index, int dimensions);

}  // namespace klplan
