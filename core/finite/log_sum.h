#pragma once

#include <algorithm>
#include <cmath>

namespace klplan::finite {

// -log(exp(-a) + exp(-b)), which cannot underflow. Either may be infinite.
inline double ComputeSoftMinimum(double a, double b) {
  constexpr double kMaxSignificantDifference = 37;
  const double difference = std::abs(a - b);
  return std::min(a, b) -
         (difference < kMaxSignificantDifference ? std::log1p(std::exp(-difference)) : 0);
}

}  // namespace klplan::finite
