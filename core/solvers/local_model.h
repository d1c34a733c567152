// The learned model and the cost, to second order around a point.
#pragma once

#include "core/policy/step_evaluator.h"

namespace klplan {

// Of a function with several outputs, by central differences. Its argument is in widths of ranges.
struct Derivatives {
  Derivatives(const std::function<Vector(const Vector&)>& function, const Vector& point,
              const Vector& weights);

  Vector value;
  Matrix jacobian;
  Matrix hessian;  // Of the weighted sum of the outputs.
};

// One step as a function of z = [state, action], in widths of each range, to second order in the
// Lagrangian cost + discount * costate' successor.
struct LinearQuadraticApproximation {
  Vector increment;
  double cost = 0;
  Matrix state_jacobian;   // A, the successor's derivative.
  Matrix action_jacobian;  // B.
  Vector gradient;         // Of the cost.
  Matrix hessian;          // Of the Lagrangian.
};

// Not thread-safe. The problem must outlive it.
class LocalModel {
 public:
  explicit LocalModel(const Problem& problem);

  const Vector& units() const { return units_; }
  Vector Normalize(const BoundedVector& state, const BoundedVector& action) const;
  StepEvaluator& step_evaluator() { return step_evaluator_; }

  // [increment, cost].
  Vector EvaluateStep(const Vector& z);
  LinearQuadraticApproximation Approximate(const Vector& z, const Vector& costate);
  // Of a function of the state, at a state in widths of each range.
  Derivatives DifferentiateValue(const std::function<double(const BoundedVector&)>& value,
                                 const Vector& point) const;

 private:
  const Problem& problem_;
  Index states_;
  Index actions_;
  Vector units_;
  StepEvaluator step_evaluator_;
};

}  // namespace klplan
