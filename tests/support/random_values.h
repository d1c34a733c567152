#pragma once

#include <cmath>
#include <random>

#include "core/base/algebra.h"

namespace klplan::testing {

// Seeded values for generated test cases.
class RandomValues {
 public:
  explicit RandomValues(uint64_t seed) : engine_(seed) {}

  double SampleUniform(double min, double max) {
    return std::uniform_real_distribution(min, max)(engine_);
  }
  double SampleNormal() { return std::normal_distribution()(engine_); }
  // Log-uniform from 1e-3 to 1e3.
  double SampleScale() { return std::pow(10.0, SampleUniform(-3, 3)); }
  bool SampleBoolean() { return engine_() % 2 == 0; }

  BoundedVector SamplePoint(int size, double min, double max) {
    BoundedVector point(size);
    for (double& coordinate : point) coordinate = SampleUniform(min, max);
    return point;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace klplan::testing
