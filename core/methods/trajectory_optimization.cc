#include "core/methods/trajectory_optimization.h"

#include <Eigen/Cholesky>

#include "core/simulation/closed_loop.h"
#include "core/solvers/local_model.h"

namespace klplan {
namespace {

constexpr int kMaxDdpIterationCount = 40;
constexpr int kMaxLineSearchHalvings = 10;
constexpr double kFiniteDifferenceStep = 1e-3;  // Of a range.

// Extends a path to `steps`, or until it ends, under choose(step, state).
template <typename ActionSelector>
void ExtendTrajectory(const Problem& problem, StepEvaluator& step_evaluator, int steps,
                      const ActionSelector& select_action, StateTrajectory& trajectory) {
  for (auto step = static_cast<int>(trajectory.actions.size());
       step < steps && !trajectory.exits && std::isfinite(trajectory.cost); ++step) {
    const BoundedVector state = trajectory.states.back();
    const BoundedVector& action = trajectory.actions.emplace_back(select_action(step, state));
    const StepResult step_result = step_evaluator.IntegrateConstantAction(
        state, {action, step_evaluator.predictor().PredictIncrement(state, action), 0}, 1,
        trajectory.first_step + step);
    trajectory.cost += step_result.end.allFinite()
                           ? std::pow(problem.task.discount, step) * step_result.cost
                           : std::numeric_limits<double>::infinity();
    trajectory.exits = step_result.exits;
    trajectory.states.push_back(step_result.end);
  }
}

void CompleteWithPolicy(const Policy& policy, int steps, StateTrajectory& trajectory) {
  const Problem& problem = *policy.problem;
  if (trajectory.exits || !std::isfinite(trajectory.cost)) return;
  ClosedLoop loop(policy);
  auto step = static_cast<int>(trajectory.actions.size());
  loop.Reset(trajectory.states.back(), trajectory.first_step + step);
  for (; step < steps && !trajectory.exits && std::isfinite(trajectory.cost); ++step) {
    const ControlStep result = loop.Advance();
    trajectory.actions.push_back(result.control_output.action);
    trajectory.states.push_back(loop.state());
    trajectory.cost += result.termination == TerminationReason::kNonFinite
                           ? std::numeric_limits<double>::infinity()
                           : std::pow(problem.task.discount, step) * result.cost;
    trajectory.exits = result.termination == TerminationReason::kTerminal;
  }
  if (trajectory.exits || trajectory.first_step + steps != problem.task.horizon) return;
  BoundedVector end = trajectory.states.back();
  problem.spaces.state.Wrap(end);
  loop.plant().costs().SetTime(problem.task.horizon * problem.spaces.dt);
  trajectory.cost += loop.plant().costs().EvaluateFinalCost(end);
}

// Works in widths of each range.
class DdpSolver {
 public:
  DdpSolver(const Policy& policy, int steps)
      : policy_(policy),
        problem_(*policy.problem),
        states_(problem_.spaces.state.size()),
        actions_(problem_.spaces.action.size()),
        steps_(steps),
        model_(problem_),
        control_laws_(steps) {}

  // Applies `step_size` times the feedforward terms. Zero reproduces `trajectory`.
  StateTrajectory RunForwardPass(const StateTrajectory& trajectory, double step_size) {
    StateTrajectory candidate{trajectory.first_step, {trajectory.states.front()}, {}};
    ExtendTrajectory(
        problem_, model_.step_evaluator(), steps_,
        [&](int step, const BoundedVector& state) -> BoundedVector {
          if (step_size == 0) return trajectory.actions[step];
          Vector augmented(states_ + 1);
          augmented
              << (state - trajectory.states[step]).cwiseQuotient(model_.units().head(states_)),
              step_size;
          return policy_.GetActionLimits().Project(
              trajectory.actions[step] +
              (control_laws_[step] * augmented).cwiseProduct(model_.units().tail(actions_)));
        },
        candidate);
    return candidate;
  }

  double EvaluateObjective(const StateTrajectory& trajectory) {
    if (trajectory.exits || !std::isfinite(trajectory.cost))
      return std::numeric_limits<double>::infinity();
    double total = trajectory.cost + std::pow(problem_.task.discount, steps_) *
                                         EvaluateFinalValue(trajectory, trajectory.states.back());
    for (int step = 0; step < steps_; ++step) {
      const BoundedVector& state = trajectory.states[step];
      BoundedVector wrapped = state;
      problem_.spaces.state.Wrap(wrapped);
      const double penalty = model_.step_evaluator().costs().IsForbidden(wrapped)
                                 ? problem_.penalty_weights.forbidden * problem_.spaces.dt
                                 : 0;
      total += std::pow(problem_.task.discount, step) * (ComputeHalfDivergence(state) + penalty);
    }
    return total;
  }

  // Computes the control laws around `trajectory`. Returns false if the damped action Hessian is
  // not positive definite at some step.
  bool RunBackwardPass(const StateTrajectory& trajectory, double damping) {
    const BoundedVector zero_action = BoundedVector::Zero(actions_);
    const Derivatives end = model_.DifferentiateValue(
        [&](const BoundedVector& state) { return EvaluateFinalValue(trajectory, state); },
        model_.Normalize(trajectory.states.back(), zero_action).head(states_));
    Vector value_gradient = end.jacobian.row(0);
    Matrix value_hessian = end.hessian;
    for (int step = steps_ - 1; step >= 0; --step) {
      model_.step_evaluator().costs().SetTime((trajectory.first_step + step) * problem_.spaces.dt);
      const LinearQuadraticApproximation approximation = model_.Approximate(
          model_.Normalize(trajectory.states[step], trajectory.actions[step]), value_gradient);
      Matrix dynamics_jacobian(states_, states_ + actions_);
      dynamics_jacobian << approximation.state_jacobian, approximation.action_jacobian;
      Vector gradient = approximation.gradient +
                        problem_.task.discount * dynamics_jacobian.transpose() * value_gradient;
      for (Index i = 0; i < states_; ++i) {
        const BoundedVector perturbation =
            BoundedVector::Unit(states_, i) * kFiniteDifferenceStep * model_.units()[i];
        gradient[i] += (ComputeHalfDivergence(trajectory.states[step] + perturbation) -
                        ComputeHalfDivergence(trajectory.states[step] - perturbation)) /
                       (2 * kFiniteDifferenceStep);
      }
      const Matrix hessian = approximation.hessian + problem_.task.discount *
                                                         dynamics_jacobian.transpose() *
                                                         value_hessian * dynamics_jacobian;
      const Eigen::LLT<Matrix> action_hessian(
          hessian.bottomRightCorner(actions_, actions_) +
          damping * approximation.hessian.bottomRightCorner(actions_, actions_));
      if (action_hessian.info() != Eigen::Success) return false;
      Matrix right_hand_sides(actions_, states_ + 1);
      right_hand_sides << hessian.bottomLeftCorner(actions_, states_), gradient.tail(actions_);
      Matrix& control_law = control_laws_[step] = -action_hessian.solve(right_hand_sides);
      const BoundedVector unclamped_action =
          trajectory.actions[step] +
          control_law.col(states_).cwiseProduct(model_.units().tail(actions_));
      const BoundedVector clamped_action = policy_.GetActionLimits().Project(unclamped_action);
      for (Index i = 0; i < actions_; ++i) {
        if (clamped_action[i] == trajectory.actions[step][i] &&
            clamped_action[i] != unclamped_action[i])
          control_law.row(i).setZero();
      }
      Matrix closed_loop_map(states_ + actions_, states_ + 1);
      closed_loop_map << Matrix::Identity(states_, states_ + 1), control_law;
      value_gradient = closed_loop_map.leftCols(states_).transpose() *
                       (gradient + hessian * closed_loop_map.col(states_));
      value_hessian = closed_loop_map.leftCols(states_).transpose() * hessian *
                      closed_loop_map.leftCols(states_);
    }
    return true;
  }

 private:
  double EvaluateFinalValue(const StateTrajectory& trajectory, BoundedVector state) {
    const int step = trajectory.first_step + steps_;
    if (step != problem_.task.horizon) return policy_.value_function->Evaluate(state, step);
    problem_.spaces.state.Wrap(state);
    model_.step_evaluator().costs().SetTime(step * problem_.spaces.dt);
    return model_.step_evaluator().costs().EvaluateFinalCost(state);
  }

  // div(passive drift) dt / 2.
  double ComputeHalfDivergence(const BoundedVector& state) {
    Predictor& predictor = model_.step_evaluator().predictor();
    const BoundedVector zero_action = BoundedVector::Zero(actions_);
    double sum = 0;
    for (Index i = 0; i < states_; ++i) {
      const BoundedVector perturbation =
          BoundedVector::Unit(states_, i) * kFiniteDifferenceStep * model_.units()[i];
      sum += (predictor.PredictIncrement(state + perturbation, zero_action) -
              predictor.PredictIncrement(state - perturbation, zero_action))[i] /
             (2 * perturbation[i]);
    }
    return sum / 2;
  }

  const Policy& policy_;
  const Problem& problem_;
  const Index states_;
  const Index actions_;
  const int steps_;
  LocalModel model_;
  std::vector<Matrix> control_laws_;  // [feedback gain, feedforward term] for each step.
};

}  // namespace

StateTrajectory SimulateNoiseFree(const Policy& policy, const BoundedVector& start, int first_step,
                                  int steps) {
  StateTrajectory trajectory{first_step, {start}, {}};
  CompleteWithPolicy(policy, steps, trajectory);
  return trajectory;
}

absl::Status OptimizeMostProbableTrajectory(const Policy& policy, int steps,
                                            StateTrajectory& trajectory, const Progress& progress) {
  // The exit time is not smooth in the actions, so the policy controls the last tenth of the steps.
  const auto step_count = static_cast<int>(trajectory.actions.size());
  const int free_steps = trajectory.exits ? step_count - 1 - step_count / 10 : step_count;
  if (free_steps < 1 || !std::isfinite(trajectory.cost)) return absl::OkStatus();
  DdpSolver solver(policy, free_steps);
  trajectory = solver.RunForwardPass(trajectory, 0);
  double min_objective = solver.EvaluateObjective(trajectory);
  double damping = 0;
  for (int pass = 0; pass < kMaxDdpIterationCount && damping < 1e4; ++pass) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    const double previous_objective = min_objective;
    const bool stepped = solver.RunBackwardPass(trajectory, damping);
    for (int halving = 0;
         stepped && halving < kMaxLineSearchHalvings && min_objective == previous_objective;
         ++halving) {
      StateTrajectory candidate = solver.RunForwardPass(trajectory, std::ldexp(1, -halving));
      if (const double objective = solver.EvaluateObjective(candidate); objective < min_objective) {
        min_objective = objective;
        trajectory = std::move(candidate);
      }
    }
    if (min_objective < previous_objective &&
        previous_objective - min_objective < 1e-9 * (1 + std::abs(min_objective)))
      break;
    damping = min_objective < previous_objective ? damping / 10 : std::max(1.0, 10 * damping);
  }
  CompleteWithPolicy(policy, steps, trajectory);
  return absl::OkStatus();
}

}  // namespace klplan
