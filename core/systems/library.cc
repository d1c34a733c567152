#include "core/systems/library.h"

namespace klplan {
namespace {

constexpr double kGravity = 9.81;

// The thesis's equation 2.9: a kilogram on a metre of rod.
Manipulator ComputePendulumTerms(const BoundedVector& q, const BoundedVector& rates) {
  constexpr double kDamping = 0.5;
  return {Matrix{{1.0}}, Vector{{kDamping * rates[0] + kGravity * std::sin(q[0])}}, Matrix{{1.0}}};
}

// q = [cart, pole]. The pole's mass is at its tip.
Manipulator ComputeCartPoleTerms(const BoundedVector& q, const BoundedVector& rates) {
  constexpr double kCartMass = 1;
  constexpr double kTipMass = 0.2;
  constexpr double kLength = 0.6;
  const double coupling = kTipMass * kLength * std::cos(q[1]);
  const double lever = kTipMass * kLength * std::sin(q[1]);
  return {Matrix{{kCartMass + kTipMass, coupling}, {coupling, kTipMass * kLength * kLength}},
          Vector{{0.1 * rates[0] - lever * rates[1] * rates[1], kGravity * lever}},
          Matrix{{1.0}, {0.0}}};
}

// Two uniform rods, each of a kilogram and a metre. The second angle is relative to the first.
Manipulator ComputeTwoLinkTerms(const BoundedVector& q, const BoundedVector& rates, double gravity,
                                const Matrix& actuation) {
  constexpr double kDamping = 0.1;
  const double shared = 1.0 / 3 + std::cos(q[1]) / 2;
  const double coriolis = std::sin(q[1]) / 2;
  const double outer = gravity / 2 * std::sin(q[0] + q[1]);
  return {Matrix{{1 + 2 * shared, shared}, {shared, 1.0 / 3}},
          Vector{{1.5 * gravity * std::sin(q[0]) + outer -
                      coriolis * rates[1] * (2 * rates[0] + rates[1]),
                  outer + coriolis * rates[0] * rates[0]}} +
              kDamping * rates,
          actuation};
}

Manipulator ComputeAcrobotTerms(const BoundedVector& q, const BoundedVector& rates) {
  return ComputeTwoLinkTerms(q, rates, kGravity, Matrix{{0.0}, {1.0}});
}

// In the horizontal plane, with a motor at each joint.
Manipulator ComputeArmTerms(const BoundedVector& q, const BoundedVector& rates) {
  return ComputeTwoLinkTerms(q, rates, 0, Matrix::Identity(2, 2));
}

// The thesis's equation 2.4, with b = 0.5.
Manipulator ComputeVanDerPolTerms(const BoundedVector& q, const BoundedVector& rates) {
  return {Matrix{{1.0}}, Vector{{0.5 * (q[0] * q[0] - 1) * rates[0] + q[0]}}, Matrix{{1.0}}};
}

// A kilogram on the curve y = -cos(x), pushed along it.
Manipulator ComputeHillCarTerms(const BoundedVector& q, const BoundedVector& rates) {
  const double slope = std::sin(q[0]);
  const double metric = 1 + slope * slope;
  return {Matrix{{metric}}, Vector{{slope * (std::cos(q[0]) * rates[0] * rates[0] + kGravity)}},
          Matrix{{std::sqrt(metric)}}};
}

Manipulator ComputeDoubleIntegratorTerms(const BoundedVector& /*q*/,
                                         const BoundedVector& /*rates*/) {
  return {Matrix{{1.0}}, Vector{{0.0}}, Matrix{{1.0}}};
}

// The state is [x, y, heading], and the action is [speed, rate of turn].
BoundedVector ComputeDifferentialDriveRate(const BoundedVector& state,
                                           const BoundedVector& action) {
  return Eigen::Vector3d(action[0] * std::cos(state[2]), action[0] * std::sin(state[2]), action[1]);
}

}  // namespace

const std::map<std::string, Plant>& GetPlants() {
  static const std::map<std::string, Plant> kPlants = {
      {"acrobot", MakeManipulator(2, 1, ComputeAcrobotTerms)},
      {"arm", MakeManipulator(2, 2, ComputeArmTerms)},
      {"cart-pole", MakeManipulator(2, 1, ComputeCartPoleTerms)},
      {"differential-drive", {3, 2, ComputeDifferentialDriveRate}},
      {"double-integrator", MakeManipulator(1, 1, ComputeDoubleIntegratorTerms)},
      {"hill-car", MakeManipulator(1, 1, ComputeHillCarTerms)},
      {"pendulum", MakeManipulator(1, 1, ComputePendulumTerms)},
      {"van-der-pol", MakeManipulator(1, 1, ComputeVanDerPolTerms)},
  };
  return kPlants;
}

}  // namespace klplan
