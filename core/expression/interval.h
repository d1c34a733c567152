#pragma once

namespace klplan {

// The closed interval [min, max]. Either end may be infinite.
struct Interval {
  double min;
  double max;
};

}  // namespace klplan
