#include "core/finite/methods/exact.h"

#include "core/base/parallel.h"
#include "core/finite/solvers/shortest_path.h"
#include "core/finite/solvers/solve.h"

namespace klplan::finite {
namespace {

absl::StatusOr<SolveResult> SolveShortestPaths(const Problem& problem, const Progress& progress) {
  const ShortestPaths paths = FindShortestPaths(problem.stage, progress);
  KLPLAN_CHECK(progress.CheckNotCancelled());
  if (!paths.certified) {
    return MakeFailedPreconditionError(
        "The distances could not be certified, by {}. Give weights of a narrower range.",
        paths.residual);
  }
  SolveResult result;
  result.policy.problem = problem;
  result.policy.values = paths.distances;
  TransitionModel successors;
  for (const Id successor : paths.successors) {
    if (successor != kNone) successors.transition_matrix.Add(successor, 1);
    successors.transition_matrix.EndRow();
  }
  successors.costs.resize(successors.transition_matrix.GetEntryCount());
  result.policy.problem.SetDynamics(std::move(successors));
  result.report.set_converged(true);
  result.report.set_residual(paths.residual);
  result.report.set_sweeps(paths.sweeps);
  v1::ShortestPathReport& report = *result.report.mutable_finite()->mutable_shortest_path();
  report.set_rho(paths.rho);
  report.set_certified(paths.certified);
  const auto distances = paths.distances.array();
  report.set_greatest_distance((distances < kInfinity).select(distances, 0).maxCoeff());
  return result;
}

absl::Status ValidateSolution(const Problem& problem, const Solution& solution) {
  const Names& states = problem.GetStateNames();
  if (solution.second_witness_state != kNone) {
    return MakeFailedPreconditionError(
        "The average cost depends on the start: it differs between {} and {}, since not every "
        "state can reach the best cycle. Connect them, or use `discounted` or `finite_horizon`.",
        states.GetQuotedName(solution.witness_state),
        states.GetQuotedName(solution.second_witness_state));
  }
  if (solution.witness_state != kNone) {
    return MakeFailedPreconditionError(
        "A cycle through state {} pays for ever, so no run would exit. Raise its costs, or use "
        "`discounted`, `average` or `finite_horizon`.",
        states.GetQuotedName(solution.witness_state));
  }
  if (solution.converged) return absl::OkStatus();
  return MakeFailedPreconditionError(
      "The solve did not converge: the Bellman residual is {:.3g}. A cycle may cost almost "
      "nothing. Add a little `cost`, discount, or set `solver: {{tolerance: ...}}`.",
      solution.residual);
}

absl::Status CheckAnyStateIsViable(const SolveResult& result) {
  const Problem& problem = result.policy.problem;
  const auto is_nonterminal = problem.stage.terminal_costs.array().isNaN();
  if (!is_nonterminal.any() ||
      (is_nonterminal && result.policy.values.col(0).array() < kInfinity).any()) {
    return absl::OkStatus();
  }
  if (problem.criterion == Criterion::kFirstExit) {
    return MakeFailedPreconditionError(
        "There is no way out: no other state surely reaches a terminal one. Check `terminal`, "
        "`forbidden`, and the direction of the rows.");
  }
  return MakeFailedPreconditionError(
      "Every run meets a forbidden state, or one that no row leaves. Upload more rows.");
}

}  // namespace

absl::StatusOr<SolveResult> SolveExactly(const Problem& problem, double tolerance,
                                         const SolveContext& context) {
  if (problem.model.kind == Kind::kGraph) return SolveShortestPaths(problem, context.progress);
  SolveResult result;
  result.policy.problem = problem;
  result.report.set_converged(true);
  if (problem.horizon > 0) {
    KLPLAN_TRY(result.policy.values, RunBackwardPass(problem, context.progress));
    result.report.set_sweeps(problem.horizon);
  } else {
    const Solution solution = SolveStationary(
        problem.stage, problem.criterion == Criterion::kFirstExit, tolerance, context);
    KLPLAN_CHECK(context.progress.CheckNotCancelled());
    KLPLAN_CHECK(ValidateSolution(problem, solution));
    result.policy.values = solution.values;
    if (problem.model.kind == Kind::kMdp)
      RestrictToActions(solution.actions, result.policy.problem);
    result.report.set_residual(solution.residual);
    result.report.set_sweeps(solution.sweeps);
    if (problem.criterion == Criterion::kAverage) result.report.set_average_cost(solution.gain);
  }
  KLPLAN_CHECK(CheckAnyStateIsViable(result));
  return result;
}

absl::StatusOr<Matrix> RunBackwardPass(const Problem& problem, const Progress& progress,
                                       const StepBackup& step_backup) {
  const StageProblem& stage = problem.stage;
  Matrix values(stage.GetStateCount(), problem.horizon + 1);
  values.col(problem.horizon) =
      stage.terminal_costs.array().isNaN().select(problem.final_costs, stage.terminal_costs);
  for (const Id step : Range(problem.horizon) | std::views::reverse) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    const TransitionModel& dynamics = problem.model.GetDynamics(step);
    const double* next_values = &values(0, step + 1);
    const double* costs =
        problem.costs_by_step.cols() > 0 ? &problem.costs_by_step(0, step) : stage.costs.data();
    ParallelSweep(stage.GetStateCount(), [&](Id begin, Id end) {
      for (const Id state : Range(begin, end)) {
        values(state, step) =
            stage.IsTerminal(state)
                ? stage.terminal_costs[state]
                : costs[state] + (step_backup ? step_backup(state, step, next_values)
                                              : ComputeBackup(dynamics, state, next_values, 1));
      }
    });
  }
  return values;
}

void RestrictToActions(const Ids& actions, Problem& problem) {
  const TransitionModel& dynamics = *problem.model.dynamics;
  TransitionModel restricted;
  restricted.state_action_starts = {0};
  for (const Id state : Range(dynamics.GetStateCount())) {
    if (!dynamics.HasNoTransitions(state)) {
      Id selected = dynamics.state_action_starts[state];
      for (const Id state_action : dynamics.GetStateActions(state)) {
        if (dynamics.actions[state_action] == actions[state]) selected = state_action;
      }
      restricted.AddStateAction(dynamics, selected);
    }
    restricted.state_action_starts.push_back(restricted.actions.size());
  }
  problem.SetDynamics(std::move(restricted));
}

double ComputeBellmanResidual(const Policy& policy) {
  const StageProblem& stage = policy.problem.stage;
  double residual = 0;
  for (const Id state : Range(stage.GetStateCount())) {
    const double value = policy.values(state, 0);
    if (stage.IsTerminal(state) || value == kInfinity || stage.dynamics->HasNoTransitions(state))
      continue;
    const double backup =
        ComputeBackup(*stage.dynamics, state, policy.values.data(), stage.discount);
    residual = std::max(residual, std::abs(stage.costs[state] + backup - value));
  }
  return residual;
}

}  // namespace klplan::finite
