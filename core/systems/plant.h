// Simulated plants, for the demo, examples and tests. No solver sees them.
#pragma once

#include <functional>
#include <optional>
#include <random>

#include "core/space/spaces.h"

namespace klplan {

// The diffusion dx = rate(x, u + sigma * white noise) dt, with the rate affine in its action. The
// noise thus enters where the action does, as in the thesis's equation 2.12.
struct Plant {
  // Advances by `dt`. Angles are not wrapped.
  BoundedVector Step(const BoundedVector& state, const BoundedVector& action, double dt,
                     std::mt19937_64& random) const;

  int states = 0;
  int actions = 0;
  std::function<BoundedVector(const BoundedVector& state, const BoundedVector& action)> rate;
  double sigma = 0;
};

// H(q) q'' + C(q, q') q' + G(q) + D(q) q' = B(q) u: the thesis's equations 2.10 and 2.11.
struct Manipulator {
  Matrix inertia;    // H.
  Vector bias;       // C q' + G + D q'.
  Matrix actuation;  // B.
};

// A plant with the state [q, q'].
Plant MakeManipulator(
    int joints, int actions,
    std::function<Manipulator(const BoundedVector& q, const BoundedVector& rates)> terms);

struct SamplingOptions {
  int count = 0;
  bool passive = false;  // No action, instead of a random one.
  int run_length = 1;    // Steps from each random start.
  uint64_t seed = 1;
  std::optional<BoundedVector> start{};  // Of every run, in place of a random one.
};

// Calls record(state, action, successor) for random transitions within finite ranges.
void SampleTransitions(const Plant& plant, const Spaces& spaces, const SamplingOptions& sampling,
                       const std::function<void(const BoundedVector&, const BoundedVector&,
                                                const BoundedVector&)>& record);

}  // namespace klplan
