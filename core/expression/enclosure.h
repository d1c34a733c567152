// Interval arithmetic for each opcode.
#pragma once

#include "core/expression/bytecode.h"

namespace klplan::bytecode {

// A superset of the values that a register takes. NaN is tracked because comparisons, `sign`,
// `min`, `max` and `?:` turn it back into a number.
struct Enclosure {
  bool Contains(double value) const { return min <= value && value <= max; }

  double min;
  double max;
  bool may_be_nan;
  // A lower bound on the magnitude, which keeps abs(wrap(x)) tight across the discontinuity.
  double min_magnitude = 0;
};

Enclosure ComputeEnclosure(Opcode opcode, const Enclosure& a, const Enclosure& b,
                           const Enclosure& c);

}  // namespace klplan::bytecode
