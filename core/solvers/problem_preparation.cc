#include "core/solvers/problem_preparation.h"

#include <algorithm>

#include <Eigen/LU>

#include "core/solvers/action_discretization.h"
#include "core/solvers/action_range.h"
#include "core/solvers/uncertainty_table.h"
#include "core/task/cost_bounds.h"

namespace klplan {
namespace {

constexpr double kRangeMargin = 0.05;
// Of a typical increment. Even an exact fit of noise-free data keeps a clearance.
constexpr double kMinRelativeMarginDeviation = 0.01;

absl::StatusOr<Matrix> GetKlCovariance(const v1::TaskSpec& task, const FittedModel& fitted_model) {
  if (!task.kl_noise().empty()) return Matrix(AsVector(task.kl_noise()).cwiseAbs2().asDiagonal());
  const Matrix& noise = fitted_model.action_noise;
  const Vector inverse_deviations = noise.diagonal().cwiseSqrt().cwiseInverse();
  const Matrix correlation =
      inverse_deviations.asDiagonal() * noise * inverse_deviations.asDiagonal();
  if (noise.size() == 0 || !(correlation.determinant() > 1e-6)) {
    return MakeFailedPreconditionError(
        "kl_control_cost prices each action by the noise along it, but the data has negligible "
        "noise there. Give `kl_noise`, or put the price in `cost`, as in 0.5*u^2.");
  }
  return noise;
}

// The error of one step, from the noise or the held-out error, accumulated over the delay through
// the dynamics' linearisation at the centre of the data.
BoundedVector ComputeMarginDeviations(const Problem& problem, const FittedModel& fitted_model) {
  const int size = problem.spaces.state.size();
  Vector variances = problem.dynamics.noise.diagonal().cwiseMax(
      (kMinRelativeMarginDeviation * fitted_model.scales).cwiseAbs2());
  // The held-out error mixes quiet and noisy regions, which state-dependent noise tells apart.
  for (int i = 0; i < fitted_model.report.states_size() && !problem.dynamics.shape.varies(); ++i)
    variances[i] =
        std::max(variances[i], std::pow(fitted_model.report.states(i).held_out_error(), 2));
  const BoundedVector state = (fitted_model.low + fitted_model.high) / 2;
  const BoundedVector action = fitted_model.sample.actions.rowwise().mean();
  Matrix jacobian = Matrix::Identity(size, size);
  for (int i = 0; i < size; ++i) {
    const BoundedVector offset = fitted_model.scales[i] * BoundedVector::Unit(size, i);
    jacobian.col(i) += (problem.dynamics.Evaluate(state + offset, action) -
                        problem.dynamics.Evaluate(state - offset, action)) /
                       (2 * offset[i]);
  }
  Matrix covariance = variances.asDiagonal();
  for (int step = 0; step < problem.spaces.CountPendingActions(); ++step) {
    covariance = jacobian.lazyProduct(covariance).lazyProduct(jacobian.transpose()).eval();
    covariance.diagonal() += variances;
  }
  return covariance.diagonal().cwiseSqrt().cwiseMin(problem.spaces.state.GetWidths());
}

PenaltyWeights ComputePenaltyWeights(const Problem& problem, const ProblemScales& scales) {
  // A wrong prediction can cost no more than control can gain. Where the discount's horizon is
  // shorter than a traversal, that is a proportional part of the running cost.
  const double horizon_fraction =
      std::min(1.0, 1 / ((1 - problem.task.discount) * scales.traversal_steps));
  // Values change by about the traversal cost across the domain, so no step out gains what it pays.
  PenaltyWeights penalty_weights{.uncertainty = 3 * scales.running_cost_scale * horizon_fraction,
                                 .outside = 10 * scales.traversal_cost};
  // Entering a region outweighs a long detour, and all that could be gained beyond it.
  const double traversal_count =
      std::min(100.0, 10 + 2 / ((1 - problem.task.discount) * scales.traversal_steps));
  if (!problem.task.spec.forbidden().empty())
    penalty_weights.forbidden = traversal_count * scales.traversal_cost / problem.spaces.dt;
  if (problem.task.spec.has_first_exit() && scales.min_running_cost >= 0)
    penalty_weights.time =
        std::max(0.0, 1e-4 * scales.running_cost_scale - scales.min_running_cost);
  return penalty_weights;
}

}  // namespace

absl::StatusOr<v1::ModelSpec> FillRanges(v1::ModelSpec model, const FittedModel& fitted_model) {
  for (int i = 0; i < model.state_size(); ++i) {
    v1::StateSpec& state = *model.mutable_state(i);
    if (state.periodic()) continue;
    const double margin = kRangeMargin * (fitted_model.high[i] - fitted_model.low[i]);
    if (!state.has_min()) state.set_min(fitted_model.low[i] - margin);
    if (!state.has_max()) state.set_max(fitted_model.high[i] + margin);
    if (state.min() >= state.max()) {
      return MakeFailedPreconditionError(
          "State \"{}\" has no range to plan over: min ({}) must be less than max ({}). A bound "
          "that the model omits comes from the data. Give it min and max in the model.",
          state.name(), state.min(), state.max());
    }
  }
  return model;
}

absl::StatusOr<PreparedProblem> DefineProblem(const v1::ModelSpec& model, const v1::TaskSpec& task,
                                              const FittedModel& fitted_model) {
  KLPLAN_CHECK(CheckModelSupportsControl(fitted_model));
  PreparedProblem defined{.problem = std::make_shared<Problem>(),
                          .cross_validation_models = fitted_model.cross_validation_models,
                          .undeclared_delay = std::max(0.0, fitted_model.report.extra_delay())};
  Problem& problem = *defined.problem;
  KLPLAN_TRY(problem.model, FillRanges(model, fitted_model));
  KLPLAN_TRY(problem.spaces, Spaces::Create(problem.model));
  KLPLAN_TRY(problem.task, Task::Create(task, problem.spaces));
  problem.dynamics = fitted_model.dynamics;
  problem.domain = defined.initial_region = problem.spaces.state;
  defined.running_cost_lower_bound = ComputeRunningCostLowerBound(problem.task, problem.spaces);
  problem.value_lower_bound = ComputeValueLowerBound(problem.task, problem.spaces);
  if (problem.task.can_exit() || !task.forbidden().empty())
    problem.margin_deviations = ComputeMarginDeviations(problem, fitted_model);
  if (task.kl_control_cost()) {
    KLPLAN_TRY(const Matrix covariance, GetKlCovariance(task, fitted_model));
    problem.kl_precision = covariance.inverse();
    defined.kl_noise = covariance.diagonal().cwiseSqrt();
  }
  return defined;
}

absl::StatusOr<PreparedProblem> PrepareProblem(const PreparedProblem& defined,
                                               const FittedModel& fitted_model,
                                               const SearchOptions& options) {
  PreparedProblem prepared = defined;
  prepared.problem = std::make_shared<Problem>(*defined.problem);
  Problem& problem = *prepared.problem;
  problem.uncertainty = {};
  if (options.domain) problem.domain = *options.domain;
  KLPLAN_TRY(const ActionRanges ranges,
             ChooseActionRanges(problem, fitted_model, options.action_radius_factor,
                                options.steady_action));
  // The scales come from typical actions, whatever extremes the search must allow for.
  problem.actions = MakeUniformActionGrid(problem.spaces.action, ranges.typical);
  KLPLAN_TRY(prepared.scales, EstimateProblemScales(problem));
  // The probes miss the cheapest state and action, so the lower bound is better where it is tight.
  if (ProblemScales& scales = prepared.scales;
      prepared.running_cost_lower_bound > scales.min_running_cost - scales.running_cost_scale)
    scales.min_running_cost = prepared.running_cost_lower_bound;
  problem.actions = options.action_grid != nullptr ? *options.action_grid
                                                   : ChooseActionGrid(problem, ranges.searched);
  problem.uncertainty = TabulateUncertainty(problem, fitted_model);
  problem.penalty_weights = ComputePenaltyWeights(problem, prepared.scales);
  return prepared;
}

}  // namespace klplan
