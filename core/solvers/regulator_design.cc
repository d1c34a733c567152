#include "core/solvers/regulator_design.h"

#include <Eigen/LU>

#include "core/solvers/local_model.h"
#include "core/solvers/region_of_attraction.h"

namespace klplan {
namespace {

constexpr int kMaxNewtonStepCount = 40;
constexpr int kMaxDoublingCount = 40;
// Of the Hessian's norm. It keeps the steps finite along a free action that has no effect.
constexpr double kActionRegularization = 1e-7;
// Of the region's level, for one step. The stationary deviation accumulates many steps.
constexpr double kMaxRelativeNoiseCost = 1e-3;

// In the units of LocalModel.
struct SteadyState {
  Vector point;  // [state, action].
  Vector costate;
  std::vector<bool> is_saturated;  // By action: whether a limit fixes it.
};

// One Newton step on the conditions increment = 0, costate = dL/dx and dL/du = 0. A saturated
// action has the condition du = 0 instead.
Vector SolveNewtonStep(const LinearQuadraticApproximation& at, double discount,
                       const SteadyState& steady) {
  const Index state_count = steady.costate.size();
  const Index size = steady.point.size();
  const Matrix identity = Matrix::Identity(state_count, state_count);
  // Dividing the cost's rows by its size keeps the pivoting free of the cost's unit.
  const double unit = at.hessian.norm();
  Matrix system = Matrix::Zero(size + state_count, size + state_count);
  system.topLeftCorner(size, size) = at.hessian / unit;
  system.topRightCorner(size, state_count) << discount * at.state_jacobian.transpose() - identity,
      discount * at.action_jacobian.transpose();
  system.bottomLeftCorner(state_count, size) << at.state_jacobian - identity, at.action_jacobian;
  Vector right_hand_side(size + state_count);
  right_hand_side << -at.gradient / unit, -at.increment;
  for (Index i = state_count; i < size; ++i) {
    system(i, i) += kActionRegularization;
    if (!steady.is_saturated[i - state_count]) continue;
    system.row(i) = Vector::Unit(system.cols(), i);
    right_hand_side[i] = 0;
  }
  Vector solution = system.partialPivLu().solve(right_hand_side);
  solution.tail(state_count) *= unit;
  return solution;
}

// An action that leaves its limits is fixed at the limit from then on.
std::optional<LinearQuadraticApproximation> FindSteadyState(const Problem& problem,
                                                            LocalModel& model,
                                                            SteadyState& steady) {
  const Index state_count = steady.costate.size();
  const Index size = steady.point.size();
  for (int step = 0; step < kMaxNewtonStepCount; ++step) {
    LinearQuadraticApproximation at = model.Approximate(steady.point, steady.costate);
    const Vector solution = SolveNewtonStep(at, problem.task.discount, steady);
    if (!solution.allFinite()) break;
    const double distance = solution.head(size).norm();
    steady.point += solution.head(size) * std::min(1.0, 0.1 / distance);
    steady.costate = solution.tail(state_count);
    if (distance < 1e-7 && step > 0) return at;
    for (Index i = state_count; i < size && distance < 0.1; ++i) {
      const double action = steady.point[i] * model.units()[i];
      const double allowed = problem.spaces.action.axes[i - state_count].Project(action);
      if (allowed == action) continue;
      steady.point[i] = allowed / model.units()[i];
      steady.is_saturated[i - state_count] = true;
    }
  }
  return std::nullopt;
}

// Solves the discounted Riccati equation by doubling the horizon. Fills curvature and gain.
void SolveRiccati(const LinearQuadraticApproximation& at, double discount, Regulator& regulator) {
  const Index states = at.state_jacobian.rows();
  const Index actions = at.action_jacobian.cols();
  const Matrix a = std::sqrt(discount) * at.state_jacobian;
  const Matrix b = std::sqrt(discount) * at.action_jacobian;
  const Matrix cross = at.hessian.bottomLeftCorner(actions, states);
  // A free action is given a trace of cost, so that the gain is finite.
  const Matrix r = at.hessian.bottomRightCorner(actions, actions) +
                   kActionRegularization * at.hessian.norm() * Matrix::Identity(actions, actions);
  const Matrix r_inverse = r.inverse();
  Matrix flow = a - b * r_inverse * cross;
  Matrix reach = b * r_inverse * b.transpose();
  Matrix& p = regulator.value_hessian;
  p = at.hessian.topLeftCorner(states, states) - cross.transpose() * r_inverse * cross;
  for (int doubling = 0; doubling < kMaxDoublingCount && flow.norm() > 1e-12; ++doubling) {
    const Matrix damping = (Matrix::Identity(states, states) + reach * p).inverse();
    p += flow.transpose() * p * damping * flow;
    reach += flow * damping * reach * flow.transpose();
    flow = flow * damping * flow;
  }
  regulator.gain = -(r + b.transpose() * p * b).inverse() * (cross + b.transpose() * p * a);
}

}  // namespace

std::optional<Regulator> DesignRegulator(const Policy& policy, int step_count) {
  const Problem& problem = *policy.problem;
  const Spaces& spaces = problem.spaces;
  const Index state_count = spaces.state.size();
  const Index action_count = spaces.action.size();
  if (problem.actions.continuous_count() < action_count || problem.task.spec.has_first_exit() ||
      problem.task.horizon > 0) {
    return std::nullopt;
  }
  BoundedVector best_state;
  double min_value = std::numeric_limits<double>::infinity();
  policy.value_function->ForEachSample([&](const BoundedVector& state, double value) {
    if (value < min_value) std::tie(best_state, min_value) = std::tie(state, value);
    return true;
  });
  if (!std::isfinite(min_value)) return std::nullopt;
  LocalModel model(problem);
  SteadyState steady{
      model.Normalize(best_state, Controller(policy).ComputeAction(best_state).action),
      Vector::Zero(state_count), std::vector<bool>(action_count)};
  std::optional<LinearQuadraticApproximation> at = FindSteadyState(problem, model, steady);
  if (!at) return std::nullopt;
  for (Index i = 0; i < action_count; ++i) {
    if (!steady.is_saturated[i]) continue;
    // Without effect or coupling, a saturated action gets no feedback.
    at->action_jacobian.col(i).setZero();
    at->hessian.row(state_count + i).setZero();
    at->hessian.col(state_count + i).setZero();
  }

  Regulator regulator;
  SolveRiccati(*at, problem.task.discount, regulator);
  const Vector& units = model.units();
  const auto per_state = units.head(state_count).cwiseInverse().eval();
  regulator.state = steady.point.cwiseProduct(units).head(state_count);
  regulator.action = spaces.action.Project(steady.point.cwiseProduct(units).tail(action_count));
  spaces.state.Wrap(regulator.state);
  regulator.gain = units.tail(action_count).asDiagonal() * regulator.gain * per_state.asDiagonal();
  regulator.value_hessian =
      per_state.asDiagonal() * regulator.value_hessian * per_state.asDiagonal();
  regulator.value_gradient = steady.costate.cwiseProduct(per_state);
  regulator.value =
      std::max(policy.value_function->Evaluate(regulator.state), problem.value_lower_bound);
  if (!regulator.gain.allFinite()) return std::nullopt;
  std::optional<Regulator> verified = EstimateRegionOfAttraction(policy, regulator, step_count);
  // Where the noise stays well inside the region, the closed form is more exact than the lattice.
  const double discount = problem.task.discount;
  const double noise_cost =
      regulator.value_hessian.cwiseProduct(problem.dynamics.ComputeNoiseCovariance(regulator.state))
          .sum() /
      2;
  if (verified && discount < 1 && noise_cost < kMaxRelativeNoiseCost * verified->region_level)
    verified->value = (at->cost + discount * noise_cost) / (1 - discount);
  return verified;
}

absl::Status OfferRegulator(PolicySelector& selector, const Progress& progress) {
  if (!selector.solution().iteration.converged) return absl::OkStatus();
  progress.Report("looking for an equilibrium");
  const RolloutOptions& options = selector.options();
  Policy policy = selector.policy();
  policy.regulator =
      DesignRegulator(policy, options.control_step_count * options.loop.action_repeat_steps);
  if (!policy.regulator) return absl::OkStatus();
  return selector.OfferPolicy(policy, kPreferCandidate).status();
}

}  // namespace klplan
