#include "core/methods/inverse.h"

#include <absl/time/clock.h>

#include "core/methods/expert_fit.h"
#include "core/policy/smooth_value_functions.h"
#include "core/simulation/policy_selector.h"
#include "core/solvers/action_discretization.h"
#include "core/solvers/problem_preparation.h"
#include "core/solvers/uncertainty_table.h"

namespace klplan {
namespace {

constexpr Index kMinExpertRowCount = 20;
constexpr double kExpertUncertaintyPointCount = 4000;

// The task that the imitating policy is queried under. The cost-to-go carries the state cost.
v1::TaskSpec MakeKlOnlyTask(v1::TaskSpec task) {
  task.set_cost("0");
  task.set_kl_control_cost(true);
  return task;
}

UncertaintyTable TabulateExpertUncertainty(const Problem& problem, const ExpertFit& fit) {
  const StateSpace& space = problem.spaces.state;
  const int cells_per_axis = std::clamp(
      static_cast<int>(std::pow(kExpertUncertaintyPointCount, 1.0 / space.size())) - 1, 3, 64);
  const Lattice lattice(space, std::vector(space.size(), cells_per_axis));
  std::vector<BoundedVector> states;
  lattice.ForEach(0, lattice.size(), [&](Index /*point*/, const Lattice::Indices& indices) {
    states.push_back(lattice.GetState(indices));
  });
  return {lattice, ConvertErrorsToScores(fit.ComputeRelativeErrors(states))
                       .replicate(1, problem.actions.size())};
}

}  // namespace

absl::Status CheckInverse(const Spaces& spaces, const v1::TaskSpec& task) {
  if (!task.cost().empty() || !task.terminal().empty() || !task.forbidden().empty() ||
      !(task.has_discounted() || task.has_average())) {
    return MakeInvalidArgumentError(
        "On a continuous model, `method: inverse` takes `discounted` or `average`, and no `cost`, "
        "`terminal` or `forbidden`.");
  }
  if (spaces.state.size() > kMaxLatticeDimensions ||
      !std::ranges::all_of(spaces.action.axes, &ActionAxis::continuous)) {
    return MakeInvalidArgumentError(
        "`method: inverse` needs continuous actions, and at most {} states.",
        kMaxLatticeDimensions);
  }
  return Task::Create(MakeKlOnlyTask(task), spaces).status();
}

absl::StatusOr<SolveResult> SolveInverseControl(const v1::ModelSpec& model,
                                                const v1::TaskSpec& task,
                                                const FittedModel& fitted_model,
                                                const Transitions& expert,
                                                const Progress& progress) {
  const absl::Time start_time = absl::Now();
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_CHECK(CheckInverse(spaces, task));
  if (expert.size() < kMinExpertRowCount) {
    return MakeFailedPreconditionError(
        "The expert has {} transitions, and at least {} are needed. Upload more with --role "
        "expert.",
        expert.size(), kMinExpertRowCount);
  }
  v1::TaskSpec queried = MakeKlOnlyTask(task);
  const bool unscaled = fitted_model.action_noise.size() == 0 && task.kl_noise().empty();
  if (unscaled) queried.mutable_kl_noise()->Resize(spaces.action.size(), 1);
  KLPLAN_TRY(const PreparedProblem defined, DefineProblem(model, queried, fitted_model));
  KLPLAN_TRY(const PreparedProblem prepared, PrepareProblem(defined, fitted_model));
  Problem& problem = *prepared.problem;
  KLPLAN_TRY(ExpertFit fit, ExpertFit::Create(problem, expert, progress));
  const bool partial = spaces.state.size() > spaces.action.size();
  if (partial) fit.MinimizeCostVariance();

  std::vector<BoundedVector> expert_states;
  for (const Index row : Subsample(expert.size(), 1000))
    expert_states.emplace_back(expert.state(row));
  const BoundedVector radius =
      (2 * fit.PredictActions(expert_states).cwiseAbs().rowwise().maxCoeff())
          .cwiseMax(prepared.kl_noise);
  ActionRange range{problem.actions.min_action(), problem.actions.max_action()};
  for (int i = 0; i < radius.size(); ++i) {
    const ActionAxis& axis = spaces.action.axes[i];
    if (std::isinf(axis.min)) range.min[i] = axis.safe - radius[i];
    if (std::isinf(axis.max)) range.max[i] = axis.safe + radius[i];
  }
  problem.actions = MakeUniformActionGrid(spaces.action, range);
  problem.uncertainty = TabulateExpertUncertainty(problem, fit);
  problem.penalty_weights.uncertainty = 0;
  PolicySelector selector(prepared, progress);
  KLPLAN_CHECK(selector
                   .OfferSolution("the expert's likelihood",
                                  {std::make_shared<KernelValueFunction>(
                                       problem.spaces.state, problem.penalty_weights.outside,
                                       fit.MakeCostToGo()),
                                   {.converged = true}},
                                  kRequireCandidate)
                   .status());
  KLPLAN_TRY(SolveResult solve_result, selector.ValidateIncumbent());

  solve_result.report.clear_average_cost();  // It is the constant that cannot be known.
  v1::InverseReport& report = *solve_result.report.mutable_inverse();
  report.set_transitions(expert.size());
  fit.Describe(report);
  InferredCost costs(solve_result.policy);
  solve_result.policy.value_function->ForEachSample(
      [&](const BoundedVector& state, double /*value*/) {
        if (!costs.Evaluate(state).identified)
          report.set_unidentified_states(report.unidentified_states() + 1);
        return true;
      });
  if (partial) {
    solve_result.report.add_warnings(
        "There are more states than actions, so the expert shows only some slopes of the "
        "cost-to-go. Other costs would give the same policy; this is the one that varies least.");
  }
  if (unscaled)
    solve_result.report.add_warnings(
        "The data has no noise to price the actions by, so costs are in units in which each action "
        "u costs u^2 / 2.");
  solve_result.report.set_seconds(absl::ToDoubleSeconds(absl::Now() - start_time));
  return solve_result;
}

InferredCost::InferredCost(const Policy& policy) : policy_(policy), controller_(policy) {}

// The Bellman equation, solved for the cost. The formula is smooth across the ranges' edges.
InferredCost::Estimate InferredCost::Evaluate(const BoundedVector& state) {
  const Problem& problem = *policy_.problem;
  const KernelMap& value = dynamic_cast<const KernelValueFunction&>(*policy_.value_function).map();
  const ControlOutput control_output = controller_.ComputeAction(state);
  StepEvaluator& step_evaluator = controller_.step_evaluator();
  const BoundedVector mean =
      state + step_evaluator.predictor().PredictIncrement(state, control_output.action);
  const std::vector<BoundedVector> successors = MakeSigmaPoints(problem.dynamics, state, mean);
  double expected = 0;
  for (const BoundedVector& successor : successors)
    expected += value.Evaluate(successor)[0] / static_cast<double>(successors.size());
  return {(value.Evaluate(state)[0] - problem.task.discount * expected) / problem.spaces.dt -
              step_evaluator.EvaluateRunningCost(state, control_output.action),
          control_output.action_status == ActionStatus::kOk && problem.spaces.state.Contains(mean)};
}

}  // namespace klplan
