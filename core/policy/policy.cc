#include "core/policy/policy.h"

#include <ranges>

#include "core/policy/action_refinement.h"

namespace klplan {
namespace {

// Further out than this many widths of a range, the model's extrapolation means nothing.
constexpr double kMaxExtrapolationWidths = 1;
constexpr int kMaxModelEvaluationCount = 16;  // Evaluations of the model in one query.
// Beside a constraint, the error of interpolating between grid actions can exceed the margin.
constexpr int kConstrainedNewtonIterationCount = 3;

}  // namespace

int LookAhead::GetMaxDepth(const ActionGrid& actions) {
  const int branches = actions.size() + 4 * actions.continuous_count() * actions.continuous_count();
  int depth = 1;
  for (int leaves = branches, expansions = 1 + leaves; expansions <= kMaxModelEvaluationCount;
       ++depth) {
    leaves *= branches;
    expansions += leaves;
  }
  return depth;
}

const Policy& Policy::SelectPolicy(const BoundedVector& state) const {
  if (!outer_policies.empty() && !problem->domain.Contains(state)) {
    return *std::ranges::find_if(
        outer_policies.begin(), outer_policies.end() - 1,
        [&](const Policy& outer) { return outer.problem->domain.Contains(state); });
  }
  for (const Policy& local : std::views::reverse(local_policies)) {
    const BoundedVector mapped = local.problem->MapToDomain(state);
    if (local.problem->domain.Contains(mapped) &&
        local.value_function->Evaluate(mapped) <= local.handover_value)
      return local;
  }
  return *this;
}

size_t Policy::EstimateMemoryBytes(size_t controller_count) const {
  constexpr size_t kControllerBytes = 100'000;
  const size_t weight_bytes = sizeof(double) * problem->dynamics.weights.size();
  size_t bytes = value_function->GetMemoryBytes() +
                 sizeof(double) * problem->uncertainty.values.size() +
                 controller_count * (kControllerBytes + weight_bytes * problem->actions.size());
  for (const auto* policies : {&local_policies, &outer_policies}) {
    for (const Policy& nested : *policies) bytes += nested.EstimateMemoryBytes(controller_count);
  }
  return bytes;
}

Controller::Controller(const Policy& policy)
    : policy_(policy),
      problem_(*policy.problem),
      hold_discount_(std::pow(problem_.task.discount, policy.look_ahead.hold_steps)),
      step_evaluator_(problem_),
      predictions_by_depth_(policy.look_ahead.depth, ActionGridPredictions(problem_)) {
  for (const auto* policies : {&policy.local_policies, &policy.outer_policies}) {
    for (const Policy& nested : *policies)
      nested_controllers_.push_back(std::make_unique<Controller>(nested));
  }
}

absl::StatusOr<int> Controller::ReadStep(std::optional<double> time) const {
  const int horizon = problem_.task.horizon;
  if (horizon == 0) return 0;
  if (!time || std::isnan(*time) || *time < 0) {
    return MakeInvalidArgumentError(
        "The task has a finite horizon, so a query needs the time: seconds since its start.");
  }
  return static_cast<int>(std::min<double>(std::round(*time / problem_.spaces.dt), horizon));
}

absl::StatusOr<ControlOutput> Controller::EvaluateQuery(ConstDoubleSpan state,
                                                        ConstDoubleSpan recent_actions,
                                                        std::optional<double> time) {
  const Spaces& spaces = problem_.spaces;
  KLPLAN_TRY(const BoundedVector measured, spaces.state.Read(state));
  KLPLAN_TRY(const int step, ReadStep(time));
  const size_t pending = spaces.CountPendingActions();
  if (pending == 0) return ComputeAction(measured, step);

  const size_t width = spaces.action.size();
  if (recent_actions.size() != pending * width) {
    return MakeInvalidArgumentError(
        "The model has a delay of {} s, so a query needs the last {} actions, oldest first: {} "
        "numbers, but {} were given.",
        spaces.delay, pending, pending * width, recent_actions.size());
  }
  BoundedVector predicted = measured;
  for (size_t i = 0; i < pending; ++i) {
    KLPLAN_TRY(const BoundedVector action,
               spaces.action.Read(recent_actions.subspan(i * width, width)));
    // The oldest command has already acted for the rest of its period.
    const double fraction =
        i == 0 ? spaces.delay / spaces.dt - static_cast<double>(pending - 1) : 1;
    spaces.state.WrapAndClamp(predicted, kMaxExtrapolationWidths);
    predicted += fraction * step_evaluator_.predictor().PredictIncrement(predicted, action);
  }
  ControlOutput control_output =
      ComputeAction(predicted.allFinite() ? predicted : measured,
                    step + static_cast<int>(std::lround(spaces.delay / spaces.dt)));
  control_output.action_status =
      std::max(control_output.action_status, ClassifyState(measured, step, 0));
  return control_output;
}

ControlOutput Controller::ComputeAction(const BoundedVector& state, int step) {
  ControlOutput control_output = ComputeUnrestrictedAction(state, step);
  control_output.cost_to_go = std::max(control_output.cost_to_go, problem_.value_lower_bound);
  if (const std::optional<ActionSpace>& limits = policy_.action_limits) {
    control_output.action = limits->Project(
        control_output.action_status == ActionStatus::kPastHorizon ? limits->GetSafeAction()
                                                                   : control_output.action);
  }
  return control_output;
}

ControlOutput Controller::ComputeUnrestrictedAction(const BoundedVector& state, int step) {
  const Spaces& spaces = problem_.spaces;
  BoundedVector clamped = state;
  spaces.state.WrapAndClamp(clamped, kMaxExtrapolationWidths);
  if (const int horizon = problem_.task.horizon; horizon > 0 && step >= horizon) {
    return {spaces.action.Project(spaces.action.GetSafeAction()),
            policy_.value_function->Evaluate(clamped, horizon), ActionStatus::kPastHorizon};
  }
  if (const std::optional<Regulator>& regulator = policy_.regulator) {
    const BoundedVector deviation = spaces.state.ComputeDifference(regulator->state, clamped);
    if (regulator->EvaluateQuadraticForm(deviation) <= regulator->region_level) {
      const BoundedVector action = regulator->ComputeAction(spaces.action, deviation);
      if (action.allFinite())
        return {action, regulator->EvaluateCostToGo(deviation), ClassifyState(state, step, 0)};
    }
  }
  const Policy& selected = policy_.SelectPolicy(clamped);
  for (const std::unique_ptr<Controller>& nested : nested_controllers_) {
    if (&nested->policy_ != &selected) continue;
    ControlOutput control_output = nested->ComputeActionBySearch(state, step);
    // Validation does not reach the outer policies.
    if (!problem_.domain.Contains(clamped))
      control_output.action_status =
          std::max(control_output.action_status, ActionStatus::kOutsideData);
    return control_output;
  }
  return ComputeActionBySearch(state, step);
}

ControlOutput Controller::ComputeActionBySearch(const BoundedVector& state, int step) {
  BoundedVector clamped = state;
  problem_.spaces.state.WrapAndClamp(clamped, kMaxExtrapolationWidths);
  clamped = problem_.MapToDomain(clamped);
  const ActionGrid& grid = problem_.actions;
  is_near_constraint_ = false;
  const InterpolatedAction best = SearchActions(clamped, step, 0);
  if (!std::isfinite(best.value))
    return {grid.GetAction(best), policy_.value_function->Evaluate(clamped, step),
            ClassifyState(state, step, 1)};
  const ActionGridPredictions& grid_predictions = predictions_by_depth_[0];
  const int iteration_count = is_near_constraint_ && problem_.margin_deviations.size() > 0
                                  ? kConstrainedNewtonIterationCount
                                  : policy_.look_ahead.newton_iteration_count;
  if (iteration_count == 0 || grid.continuous_count() == 0) {
    const StepPrediction prediction = grid_predictions.Interpolate(best);
    return {prediction.action, best.value, ClassifyState(state, step, prediction.uncertainty)};
  }
  const auto get_uncertainty = [&](const BoundedVector& action) {
    return grid_predictions.Interpolate(grid.LocateAction(action)).uncertainty;
  };
  const EvaluatedAction refined =
      RefineAction(problem_.spaces.action, grid, grid.GetAction(best), iteration_count,
                   [&](const BoundedVector& action) {
                     return EvaluateAction(
                         clamped,
                         {action, step_evaluator_.predictor().PredictIncrement(clamped, action),
                          get_uncertainty(action)},
                         step, 0);
                   });
  return {refined.action, std::isfinite(refined.value) ? refined.value : best.value,
          ClassifyState(state, step, get_uncertainty(refined.action))};
}

double Controller::EvaluateAction(const BoundedVector& state, const StepPrediction& prediction,
                                  int step, int depth) {
  const int hold = problem_.task.ClampStepsToHorizon(step, policy_.look_ahead.hold_steps);
  const StepResult step_result =
      step_evaluator_.IntegrateConstantAction(state, prediction, hold, step);
  is_near_constraint_ |= step_result.violation_penalty > 0 ||
                         step_result.exit_risk.probability > 0 || step_result.exits;
  if (step_result.exits) return step_result.cost + step_result.penalty;
  if (!step_result.end.allFinite()) return std::numeric_limits<double>::infinity();
  const bool is_leaf = depth + 1 == policy_.look_ahead.depth ||
                       step + hold == problem_.task.horizon ||
                       !problem_.domain.Contains(step_result.end);
  return step_result.ComputeValue(
      hold_discount_ * (is_leaf ? policy_.value_function->Evaluate(step_result.end, step + hold)
                                : SearchActions(step_result.end, step + hold, depth + 1).value));
}

InterpolatedAction Controller::SearchActions(const BoundedVector& state, int step, int depth) {
  ActionGridPredictions& grid_predictions = predictions_by_depth_[depth];
  step_evaluator_.PredictGridActions(state, grid_predictions);
  const auto value = [&](const InterpolatedAction& choice) {
    return EvaluateAction(state, grid_predictions.Interpolate(choice), step, depth);
  };
  const int passes = depth > 0 ? 1 : 2 * problem_.actions.continuous_count();
  return problem_.actions.Minimize(
      passes, [&](int grid_index) { return value({.grid_index = grid_index}); }, value);
}

ActionStatus Controller::ClassifyState(const BoundedVector& state, int step, double uncertainty) {
  step_evaluator_.costs().SetTime(step * problem_.spaces.dt);
  BoundedVector wrapped = state;
  problem_.spaces.state.Wrap(wrapped);
  if (step_evaluator_.costs().EvaluateExitCost(wrapped)) return ActionStatus::kTerminal;
  if (step_evaluator_.costs().IsForbidden(wrapped)) return ActionStatus::kForbidden;
  if (!problem_.spaces.state.Contains(wrapped)) return ActionStatus::kOutsideRange;
  const bool is_planned = problem_.domain.Contains(problem_.MapToDomain(wrapped));
  return is_planned && uncertainty <= UncertaintyTable::kOutOfDistributionThreshold
             ? ActionStatus::kOk
             : ActionStatus::kOutsideData;
}

}  // namespace klplan
