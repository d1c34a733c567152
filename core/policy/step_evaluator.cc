#include "core/policy/step_evaluator.h"

namespace klplan {
namespace {

// The running cost of a longer hold is integrated in this many intervals, unless a condition must
// be tested at every dt.
constexpr int kMaxQuadratureIntervalCount = 3;
// A missed exit costs another attempt, which may miss too.
constexpr double kMissedExitStepCount = 2;

}  // namespace

ActionGridPredictions::ActionGridPredictions(const Problem& problem)
    : grid_(problem.actions),
      increments_(problem.spaces.state.size(), grid_.size()),
      uncertainties_(Vector::Zero(grid_.size())) {}

[[gnu::flatten]] StepPrediction ActionGridPredictions::Interpolate(
    const InterpolatedAction& choice) const {
  StepPrediction prediction{grid_.GetAction(choice), increments_.col(choice.grid_index),
                            uncertainties_[choice.grid_index]};
  grid_.ForEachSegment(choice, [&](const ActionGrid::Segment& to) {
    prediction.increment += to.interpolation_weight *
                            (increments_.col(to.neighbour) - increments_.col(choice.grid_index));
    prediction.uncertainty += to.interpolation_weight *
                              (uncertainties_[to.neighbour] - uncertainties_[choice.grid_index]);
  });
  return prediction;
}

StepEvaluator::StepEvaluator(const Problem& problem, const KernelMap& dynamics)
    : problem_(problem),
      has_conditions_(problem.task.can_exit() || !problem.task.spec.forbidden().empty()),
      predictor_(problem.spaces, dynamics, problem.actions.grid_points()),
      costs_(Costs::Create(problem.task.spec, problem.spaces).value()),
      constraints_(problem, costs_) {}

void StepEvaluator::PredictGridActions(const BoundedVector& state,
                                       ActionGridPredictions& grid_predictions) {
  grid_predictions.increments_ = predictor_.PredictGridIncrements(state);
  const UncertaintyTable& uncertainty = problem_.uncertainty;
  if (uncertainty.values.size() == 0) return;
  DispatchOnDimensions(uncertainty.lattice.dimensions(), [&](auto dimensions) {
    double outside = 0;
    const auto cell = uncertainty.lattice.Locate<decltype(dimensions)::value>(state, outside);
    for (Index a = 0; a < grid_predictions.uncertainties_.size(); ++a) {
      grid_predictions.uncertainties_[a] =
          uncertainty.lattice.Interpolate(uncertainty.values.col(a).data(), cell).value;
    }
  });
}

double StepEvaluator::EvaluateRunningCost(const BoundedVector& state, const BoundedVector& action) {
  double rate = costs_.EvaluateRunningCost(state, action);
  const Matrix& precision = problem_.kl_precision;
  for (Index j = 0; j < precision.cols(); ++j) {
    for (Index i = 0; i < precision.rows(); ++i) {
      rate += action[i] * precision(i, j) * action[j] / 2;
    }
  }
  return rate;
}

// The path is the parabola x + j d + j (j - 1) / 2 c through the increments at its start and its
// middle. That is exact for two steps, and of second order for a hold that crosses a cell or so.
[[gnu::flatten]] StepResult StepEvaluator::Integrate(const BoundedVector& state,
                                                     const StepPrediction& prediction, int steps,
                                                     int first_step, bool tests_conditions) {
  const StateSpace& space = problem_.spaces.state;
  const PenaltyWeights& penalty_weights = problem_.penalty_weights;
  const double dt = problem_.spaces.dt;
  const int size = space.size();
  BoundedVector change = BoundedVector::Zero(size);
  if (steps > 1) {
    const double middle = std::max(1.0, (steps - 1) / 2.0);
    change =
        (predictor_.PredictIncrement(state + middle * prediction.increment, prediction.action) -
         prediction.increment) /
        middle;
  }
  const auto path = [&](double step, BoundedVector& at) {
    costs_.SetTime((first_step + step) * dt);
    const double quadratic_weight = step * (step - 1) / 2;
    for (int i = 0; i < size; ++i)
      at[i] = state[i] + step * prediction.increment[i] + quadratic_weight * change[i];
  };

  StepResult step_result{.end = BoundedVector(size)};
  path(steps, step_result.end);
  // The parabola deviates from its chord by at most |c| steps^2 / 8.
  const bool is_near_condition =
      tests_conditions &&
      constraints_.SelectNearbyConditions(
          state,
          StateBox::CreateHull(state, step_result.end, change.cwiseAbs() * (steps / 8.0 * steps)),
          {first_step * dt, (first_step + steps) * dt});
  const int interval_count =
      is_near_condition ? steps : std::min(steps, kMaxQuadratureIntervalCount);
  const double length = static_cast<double>(steps) / interval_count;
  const double discount = problem_.task.discount;
  const double discount_factor = interval_count == steps ? discount : std::pow(discount, length);
  const double seconds =
      dt *
      (interval_count == steps || discount == 1 ? length : (1 - discount_factor) / (1 - discount));
  BoundedVector at(size);
  BoundedVector previous = state;
  double weight = 1;
  for (int interval = 0; interval < interval_count && !step_result.exits; ++interval) {
    path(interval * length + (length - 1) / 2, at);
    space.WrapAndClamp(at);  // Leaving a range never lowers the running cost.
    const double running_cost = seconds * EvaluateRunningCost(at, prediction.action);
    step_result.cost += weight * running_cost;
    step_result.discounted_seconds += weight * seconds;
    weight *= discount_factor;
    if (!is_near_condition) continue;
    path(interval + 1, at);
    const ConstraintEvaluator::Violation violation =
        constraints_.EvaluateViolation(previous, at, {costs_.time() - dt, costs_.time()});
    step_result.violation_penalty +=
        weight * seconds * penalty_weights.forbidden * violation.penalty_factor;
    step_result.is_violation_likely |= violation.probability > 0.5;
    previous = at;
    space.Wrap(at);
    if (const auto exit = constraints_.EvaluateExit(at, weight, step_result.exit_risk)) {
      step_result.cost += weight * exit->cost;
      // Without it, a policy could rest at the edge of a goal that only the model has entered.
      step_result.penalty += weight * exit->miss_probability * kMissedExitStepCount *
                             std::max(0.0, running_cost + seconds * penalty_weights.time);
      step_result.exits = true;
      step_result.end = previous;
    }
  }
  costs_.SetTime((first_step + steps) * dt);
  step_result.penalty +=
      step_result.violation_penalty +
      step_result.discounted_seconds *
          (penalty_weights.time +
           ComputeUncertaintyPenalty(penalty_weights.uncertainty, prediction.uncertainty));
  return step_result;
}

}  // namespace klplan
