#include "core/systems/plant.h"

#include <Eigen/Cholesky>

namespace klplan {

// Runge-Kutta substeps, each under one draw of the noise.
BoundedVector Plant::Step(const BoundedVector& state, const BoundedVector& action, double dt,
                          std::mt19937_64& random) const {
  constexpr double kMaxSubstepSeconds = 0.01;
  const int substeps = std::clamp(static_cast<int>(std::ceil(dt / kMaxSubstepSeconds)), 2, 100);
  const double h = dt / substeps;
  std::normal_distribution<double> normal;
  BoundedVector x = state;
  for (int substep = 0; substep < substeps; ++substep) {
    BoundedVector u = action;
    for (double& value : u) value += sigma * normal(random) / std::sqrt(h);
    const BoundedVector k1 = rate(x, u);
    const BoundedVector k2 = rate(x + h / 2 * k1, u);
    const BoundedVector k3 = rate(x + h / 2 * k2, u);
    x += h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x + h * k3, u));
  }
  return x;
}

Plant MakeManipulator(
    int joints, int actions,
    std::function<Manipulator(const BoundedVector& q, const BoundedVector& rates)> terms) {
  return {
      2 * joints, actions,
      [joints, terms = std::move(terms)](const BoundedVector& state, const BoundedVector& action) {
        const Manipulator at = terms(state.head(joints), state.tail(joints));
        BoundedVector rate(state.size());
        rate << state.tail(joints),
            at.inertia.llt().solve(at.actuation.lazyProduct(action) - at.bias);
        return rate;
      }};
}

void SampleTransitions(const Plant& plant, const Spaces& spaces, const SamplingOptions& sampling,
                       const std::function<void(const BoundedVector&, const BoundedVector&,
                                                const BoundedVector&)>& record) {
  std::mt19937_64 random(sampling.seed);
  std::uniform_real_distribution<double> uniform;
  BoundedVector state(spaces.state.size());
  for (int i = 0; i < sampling.count; ++i) {
    if (i % sampling.run_length == 0) {
      for (double& unit_coordinate : state) unit_coordinate = uniform(random);
      state = sampling.start.value_or(spaces.state.MapFromUnitCube(state));
    }
    BoundedVector action = BoundedVector::Zero(spaces.action.size());
    for (int a = 0; a < action.size() && !sampling.passive; ++a) {
      const ActionAxis& axis = spaces.action.axes[a];
      action[a] = axis.continuous() ? std::lerp(axis.min, axis.max, uniform(random))
                                    : axis.values[random() % axis.values.size()];
    }
    BoundedVector successor = plant.Step(state, action, spaces.dt, random);
    spaces.state.Wrap(successor);
    record(state, action, successor);
    state = successor;
  }
}

}  // namespace klplan
