#pragma once

#include <cmath>

namespace klplan {

// Returns the value in [min, min + period) that is a whole number of periods from `value`.
inline double WrapInto(double value, double min, double period) {
  if (value >= min && value < min + period) return value;
  const double remainder = std::fmod(value - min, period);
  const double wrapped = min + (remainder < 0 ? remainder + period : remainder);
  return wrapped < min + period ? wrapped : min;
}

}  // namespace klplan
