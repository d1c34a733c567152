#include "core/simulation/closed_loop.h"

namespace klplan {

ClosedLoop::ClosedLoop(const Policy& policy, const KernelMap& plant_model,
                       ClosedLoopOptions options)
    : problem_(*policy.problem),
      options_(options),
      delay_steps_(options.includes_delay
                       ? (problem_.spaces.delay + options.undeclared_delay) / problem_.spaces.dt
                       : 0),
      controller_(policy),
      plant_(problem_, plant_model),
      pending_commands_(problem_.spaces.action.size(),
                        static_cast<Index>(std::ceil(delay_steps_ - 1e-9))) {}

double ClosedLoop::Reset(const BoundedVector& state, int step) {
  state_ = state;
  step_ = step;
  BoundedVector predicted = state;
  for (int i = 0; i < pending_commands_.cols(); ++i) {
    const BoundedVector command = controller_.ComputeAction(predicted, step + i).action;
    pending_commands_.col(i) = command;
    const BoundedVector increment =
        controller_.step_evaluator().predictor().PredictIncrement(predicted, command);
    if (increment.allFinite()) predicted += increment;
  }
  return controller_.ComputeAction(state, step).cost_to_go;
}

ControlOutput ClosedLoop::Query() {
  if (!options_.includes_delay) return controller_.ComputeAction(state_, step_);
  const auto recent = pending_commands_.rightCols(problem_.spaces.CountPendingActions());
  // The state is finite and the counts match, so the query cannot fail.
  return controller_
      .EvaluateQuery(ConstDoubleSpan(state_.data(), state_.size()),
                     ConstDoubleSpan(recent.data(), recent.size()), step_ * problem_.spaces.dt)
      .value();
}

StepPrediction ClosedLoop::ApplyDelayedCommand(const BoundedVector& state,
                                               const BoundedVector& command) {
  const Index count = pending_commands_.cols();
  const BoundedVector oldest = pending_commands_.col(0);
  for (Index i = 1; i < count; ++i) pending_commands_.col(i - 1) = pending_commands_.col(i);
  pending_commands_.col(count - 1) = command;
  const double fraction = delay_steps_ - static_cast<double>(count - 1);
  StepPrediction prediction{oldest, fraction * plant_.predictor().PredictIncrement(state, oldest)};
  if (fraction < 1) {
    const BoundedVector next = pending_commands_.col(0);
    prediction.increment +=
        (1 - fraction) * plant_.predictor().PredictIncrement(state + prediction.increment, next);
    if (fraction < 0.5) prediction.action = next;
  }
  return prediction;
}

void ClosedLoop::ApplyCommand(ControlStep& result, double& discount_factor) {
  const BoundedVector& command = result.control_output.action;
  BoundedVector& state = result.mean_state;
  const int step_count = problem_.task.ClampStepsToHorizon(step_, options_.action_repeat_steps);
  for (int done = 0; done < step_count && !result.termination;) {
    const bool is_delayed = done < pending_commands_.cols();
    const int length = is_delayed ? 1 : step_count - done;
    const StepPrediction prediction =
        is_delayed ? ApplyDelayedCommand(state, command)
                   : StepPrediction{command, plant_.predictor().PredictIncrement(state, command)};
    const StepResult step_result =
        step_count == 1 ? plant_.StepUnconditionally(state, prediction, step_)
                        : plant_.IntegrateConstantAction(state, prediction, length, step_);
    result.cost += discount_factor * step_result.cost;
    result.is_forbidden |= step_result.is_violation_likely;
    if (step_result.exits) result.termination = TerminationReason::kTerminal;
    discount_factor *=
        length == 1 ? problem_.task.discount : std::pow(problem_.task.discount, length);
    state = step_result.end;
    done += length;
    step_ += length;
  }
}

ControlStep ClosedLoop::Advance(const BoundedVector& noise) {
  ControlStep result{.control_output = Query(), .mean_state = state_, .termination = std::nullopt};
  const BoundedVector previous = state_;
  double discount_factor = 1;
  ApplyCommand(result, discount_factor);
  BoundedVector next = result.mean_state;
  if (!result.termination && noise.size() > 0) next += noise;
  if (!next.allFinite() || !std::isfinite(result.cost)) {
    result.termination = TerminationReason::kNonFinite;
    return result;
  }
  state_ = next;
  if (result.termination) return result;

  const Costs& costs = plant_.costs();
  const Interval time{costs.time() - problem_.spaces.dt, costs.time()};
  for (const Condition& region : costs.forbidden()) {
    result.is_forbidden |=
        region.Holds(next, time.max) ||
        (options_.action_repeat_steps == 1 && !region.Holds(previous, time.min) &&
         region.IntersectsSegment(previous, next, BoundedVector::Zero(next.size()), time));
  }
  problem_.spaces.state.Wrap(next);
  if (const std::optional<double> terminal_cost = costs.EvaluateExitCost(next)) {
    result.cost += discount_factor * *terminal_cost;
    result.termination =
        std::isfinite(result.cost) ? TerminationReason::kTerminal : TerminationReason::kNonFinite;
  } else {
    result.termination = FindTermination();
  }
  return result;
}

// More than a range's width outside it, neither the model nor the query means anything.
std::optional<TerminationReason> ClosedLoop::FindTermination() const {
  if (step_ == problem_.task.horizon) return TerminationReason::kHorizon;
  for (int i = 0; i < state_.size(); ++i) {
    const StateAxis& axis = problem_.spaces.state.axes[i];
    if (!axis.periodic && std::max(axis.min - state_[i], state_[i] - axis.max) > axis.width())
      return TerminationReason::kOutOfRange;
  }
  return std::nullopt;
}

}  // namespace klplan
