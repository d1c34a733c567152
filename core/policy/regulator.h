#pragma once

#include "core/space/spaces.h"

namespace klplan {

// Linear feedback around an equilibrium, from the quadratic cost-to-go of the linearised model. Its
// precision is not limited by a lattice's resolution.
struct Regulator {
  // deviation' value_hessian deviation / 2. The regulator acts where this is at most
  // `region_level`.
  double EvaluateQuadraticForm(const BoundedVector& deviation) const {
    return deviation.dot(value_hessian.lazyProduct(deviation)) / 2;
  }

  double EvaluateCostToGo(const BoundedVector& deviation) const {
    return value + value_gradient.dot(deviation) + EvaluateQuadraticForm(deviation);
  }

  BoundedVector ComputeAction(const ActionSpace& space, const BoundedVector& deviation) const {
    return space.Project(action + gain.lazyProduct(deviation));
  }

  BoundedVector state;
  BoundedVector action;
  Matrix gain;
  Matrix value_hessian;
  Vector value_gradient;
  double value = 0;
  double region_level = 0;
};

}  // namespace klplan
