#pragma once

#include <functional>

#include "core/base/algebra.h"

namespace klplan {

// A cost-to-go, in any of its forms. Immutable and thread-safe.
class ValueFunction {
 public:
  // Returns whether to continue.
  using Visitor = std::function<bool(const BoundedVector& state, double value)>;

  virtual ~ValueFunction() = default;

  // `step` counts from the start of a finite horizon, and must not be past its end. It is ignored
  // where there is none. Allocates nothing.
  virtual double Evaluate(const BoundedVector& state, int step) const = 0;
  double Evaluate(const BoundedVector& state) const { return Evaluate(state, 0); }

  // Visits representative states with their values at step 0.
  virtual void ForEachSample(const Visitor& visit) const = 0;
  virtual size_t GetMemoryBytes() const = 0;
};

}  // namespace klplan
