#pragma once

#include <cmath>

#include "klplan/v1/task.pb.h"

namespace klplan {

// The discount for one step of `dt`. It may lie outside (0, 1), which the task's checks reject.
inline double ComputeDiscountFactor(const v1::Discounted& by, double dt) {
  return by.has_factor() ? by.factor() : std::exp(-by.rate() * dt);
}

}  // namespace klplan
