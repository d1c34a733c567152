#include "core/base/statistics.h"

#include <algorithm>
#include <cmath>

namespace klplan {

double ComputeQuantile(Vector sample, double fraction) {
  const auto rank = std::lround(fraction * static_cast<double>(sample.size() - 1));
  std::nth_element(sample.begin(), sample.begin() + rank, sample.end());
  return sample[rank];
}

double ComputeRobustDeviation(const Vector& errors) {
  constexpr double kHalfNormalUpperQuartile = 1.1503;
  return ComputeQuantile(errors.cwiseAbs(), 0.75) / kHalfNormalUpperQuartile;
}

MeanAndDeviation ComputeWinsorizedMoments(const Vector& sample) {
  const double low = ComputeQuantile(sample, 0.02);
  const double high = ComputeQuantile(sample, 0.98);
  Vector clamped = sample;
  if (high > low) clamped = sample.cwiseMax(2 * low - high).cwiseMin(2 * high - low);
  const double mean = clamped.mean();
  return {mean, std::sqrt((clamped.array() - mean).square().mean())};
}

double ComputeSoftMinimum(ConstDoubleSpan values) {
  constexpr double kMaxExponentDifference = 40;
  const double min_value = std::ranges::min(values);
  double sum = 0;
  for (const double value : values) {
    if (!(value - min_value > kMaxExponentDifference)) sum += std::exp(min_value - value);
  }
  return std::isfinite(min_value) ? min_value - std::log(sum) : min_value;
}

// The additive recurrence on powers of 1 / g, where g^(dimensions + 1) = g + 1.
BoundedVector GetLowDiscrepancyPoint(int index, int dimensions) {
  double root = 2;
  for (int i = 0; i < 30; ++i) root = std::pow(1 + root, 1.0 / (dimensions + 1));
  BoundedVector point(dimensions);
  for (int i = 0; i < dimensions; ++i) {
    point[i] = std::fmod(0.5 + index * std::pow(root, -(i + 1)), 1.0);
  }
  return point;
}

}  // namespace klplan
