#include "core/solvers/local_model.h"

namespace klplan {
namespace {

constexpr double kDifferenceStep = 2e-4;

}  // namespace

Derivatives::Derivatives(const std::function<Vector(const Vector&)>& function, const Vector& point,
                         const Vector& weights)
    : value(function(point)),
      jacobian(value.size(), point.size()),
      hessian(point.size(), point.size()) {
  const Matrix steps = kDifferenceStep * Matrix::Identity(point.size(), point.size());
  for (Index i = 0; i < point.size(); ++i) {
    const Vector forward_point = point + steps.col(i);
    const Vector backward_point = point - steps.col(i);
    jacobian.col(i) = (function(forward_point) - function(backward_point)) / (2 * kDifferenceStep);
    for (Index j = 0; j <= i; ++j) {
      const Vector mixed =
          function(forward_point + steps.col(j)) - function(forward_point - steps.col(j)) -
          function(backward_point + steps.col(j)) + function(backward_point - steps.col(j));
      hessian(i, j) = hessian(j, i) = weights.dot(mixed) / std::pow(2 * kDifferenceStep, 2);
    }
  }
}

LocalModel::LocalModel(const Problem& problem)
    : problem_(problem),
      states_(problem.spaces.state.size()),
      actions_(problem.spaces.action.size()),
      units_(states_ + actions_),
      step_evaluator_(problem) {
  units_.head(states_) = problem.domain.GetWidths();
  for (Index i = 0; i < actions_; ++i) {
    const Vector& level = problem.actions.levels()[i];
    units_[states_ + i] = level[level.size() - 1] - level[0];
  }
}

Vector LocalModel::Normalize(const BoundedVector& state, const BoundedVector& action) const {
  Vector z(units_.size());
  z << state, action;
  return z.cwiseQuotient(units_);
}

Vector LocalModel::EvaluateStep(const Vector& z) {
  BoundedVector state = z.cwiseProduct(units_).head(states_);
  const BoundedVector action = z.cwiseProduct(units_).tail(actions_);
  problem_.spaces.state.Wrap(state);
  Vector result(states_ + 1);
  result << step_evaluator_.predictor()
                .PredictIncrement(state, action)
                .cwiseQuotient(units_.head(states_)),
      step_evaluator_.EvaluateRunningCost(state, action) * problem_.spaces.dt;
  return result;
}

LinearQuadraticApproximation LocalModel::Approximate(const Vector& z, const Vector& costate) {
  Vector weights(states_ + 1);
  weights << problem_.task.discount * costate, 1;
  const Derivatives step([this](const Vector& point) { return EvaluateStep(point); }, z, weights);
  return {step.value.head(states_),
          step.value[states_],
          Matrix::Identity(states_, states_) + step.jacobian.topLeftCorner(states_, states_),
          step.jacobian.topRightCorner(states_, actions_),
          step.jacobian.row(states_),
          step.hessian};
}

Derivatives LocalModel::DifferentiateValue(const std::function<double(const BoundedVector&)>& value,
                                           const Vector& point) const {
  return {[&](const Vector& x) { return Vector{{value(x.cwiseProduct(units_.head(states_)))}}; },
          point, Vector::Ones(1)};
}

}  // namespace klplan
