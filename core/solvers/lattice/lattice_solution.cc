#include "core/solvers/lattice/lattice_solution.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/solvers/lattice/lattice_backup.h"

namespace klplan {
namespace {

constexpr double kResidualTolerance = 1e-4;
constexpr int kCurvatureUpdateCount = 8;
// Under `first_exit`, a state that needs more traversals than this counts as unable to exit.
constexpr double kMaxTraversalsToExit = 200;

Vector ResampleValues(const LatticeValueFunction& value_function, const Lattice& lattice) {
  Vector values(lattice.size());
  ParallelFor(lattice.size(), 2048, [&](Index begin, Index end) {
    lattice.ForEach(begin, end, [&](Index point, const Lattice::Indices& indices) {
      values[point] = value_function.Evaluate(lattice.GetState(indices));
    });
  });
  return values;
}

absl::StatusOr<Vector> EvaluateFinalCosts(const Problem& problem, const Lattice& lattice,
                                          Costs& costs) {
  Vector values(lattice.size());
  costs.SetTime(problem.task.horizon * problem.spaces.dt);
  for (Index point = 0; point < lattice.size(); ++point) {
    const BoundedVector state = lattice.GetState(lattice.GetIndices(point));
    values[point] = costs.EvaluateFinalCost(state);
    if (!std::isfinite(values[point])) {
      return MakeInvalidArgumentError("final_cost is not finite at {}.",
                                      problem.spaces.state.Describe(state));
    }
  }
  return values;
}

// One backup for each hold, from the horizon's end to its start. Nothing is left to converge.
absl::StatusOr<LatticeSolution> SolveFiniteHorizon(const PreparedProblem& prepared,
                                                   const Lattice& lattice, int hold_steps,
                                                   const Progress& progress) {
  const Problem& problem = *prepared.problem;
  const Task& task = problem.task;
  const double penalty = problem.penalty_weights.outside;
  Costs costs = Costs::Create(task.spec, problem.spaces).value();
  const LatticeValueFunction::Timing timing{hold_steps, task.horizon};
  std::vector<Vector> stages(timing.CountStages());
  KLPLAN_TRY(stages.back(), EvaluateFinalCosts(problem, lattice, costs));
  TransitionTable table;
  std::optional<NoiseExpectationOperator> expectation;
  std::unique_ptr<BellmanOperator> backup;
  int tabulated_hold = 0;
  for (int stage = static_cast<int>(stages.size()) - 2; stage >= 0; --stage) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    const int hold = task.ClampStepsToHorizon(stage * hold_steps, hold_steps);
    if (hold != tabulated_hold) expectation.emplace(lattice, problem.dynamics, hold, penalty);
    if (std::exchange(tabulated_hold, hold) != hold || costs.varies_in_time()) {
      KLPLAN_TRY(table,
                 TransitionTable::Create(prepared, lattice, hold, stage * hold_steps, progress));
      backup = MakeLatticeBackup(lattice, problem.actions, table, *expectation,
                                 {1, penalty, task.horizon});
    }
    stages[stage].resize(lattice.size());
    backup->ApplyOptimalityOperator(stages[stage + 1], stages[stage]);
  }
  auto value_function =
      std::make_shared<LatticeValueFunction>(lattice, std::move(stages), penalty, timing);
  return LatticeSolution{value_function,
                         hold_steps,
                         {value_function, {.converged = true, .sweeps = timing.CountStages() - 1}}};
}

}  // namespace

ConvergenceCriteria::ConvergenceCriteria(const PreparedProblem& prepared, int hold_steps)
    : step_cost(prepared.scales.running_cost_scale * (hold_steps * prepared.problem->spaces.dt)) {
  const Problem& problem = *prepared.problem;
  const ProblemScales& scales = prepared.scales;
  options.discount = std::pow(problem.task.discount, hold_steps);
  options.can_exit = problem.task.can_exit();
  options.tolerance = kResidualTolerance * step_cost;
  if (problem.task.spec.has_first_exit()) {
    const double rate =
        kMaxTraversalsToExit * scales.running_cost_scale + problem.penalty_weights.forbidden;
    options.value_upper_bound =
        scales.max_terminal_cost + rate * scales.traversal_steps * problem.spaces.dt;
  }
}

void ConvergenceCriteria::NormalizeResiduals(IterationReport& report) const {
  report.residual /= step_cost;
  for (double& residual : report.residuals) residual /= step_cost;
}

absl::StatusOr<LatticeSolution> LatticeSolution::Solve(const PreparedProblem& prepared,
                                                       const std::vector<int>& cell_counts,
                                                       int hold_steps,
                                                       const LatticeValueFunction* initial_values,
                                                       const Progress& progress) {
  const Problem& problem = *prepared.problem;
  const Lattice lattice(problem.domain, cell_counts);
  if (problem.task.horizon > 0) return SolveFiniteHorizon(prepared, lattice, hold_steps, progress);
  const ConvergenceCriteria criteria(prepared, hold_steps);
  const IterationOptions& options = criteria.options;
  KLPLAN_TRY(const TransitionTable table,
             TransitionTable::Create(prepared, lattice, hold_steps, 0, progress));
  NoiseExpectationOperator expectation(lattice, problem.dynamics, hold_steps,
                                       problem.penalty_weights.outside);

  ValueSolution summary;
  summary.has_exit = std::ranges::contains(table.exits, 1);
  Vector values;
  const auto iterate = [&](int curvature_update_count) -> absl::Status {
    const auto backup = MakeLatticeBackup(
        lattice, problem.actions, table, expectation,
        {options.discount, problem.penalty_weights.outside, curvature_update_count});
    const int earlier_sweeps = summary.iteration.sweeps;
    KLPLAN_TRY(summary.iteration, Iterate(*backup, options, values, progress));
    summary.iteration.sweeps += earlier_sweeps;
    return absl::OkStatus();
  };
  if (initial_values != nullptr) {
    values = ResampleValues(*initial_values, lattice)
                 .cwiseMax(problem.value_lower_bound)
                 .cwiseMin(options.value_upper_bound);
  } else {
    // Values that fall from above cannot settle on a free cycle that never exits. Their curvature
    // means nothing until they have.
    values.setConstant(lattice.size(),
                       std::isfinite(options.value_upper_bound) ? options.value_upper_bound : 0);
    KLPLAN_CHECK(iterate(0));
  }
  // Values from the same lattice have their curvature already.
  const bool is_same_lattice =
      initial_values != nullptr && initial_values->lattice().cells() == cell_counts;
  KLPLAN_CHECK(iterate(is_same_lattice ? 1 : kCurvatureUpdateCount));
  criteria.NormalizeResiduals(summary.iteration);
  if (problem.task.spec.has_average())
    summary.average_cost = summary.iteration.gain / (hold_steps * problem.spaces.dt);
  // A tenth of the ceiling is far above any real exit, and allows for interpolation towards it.
  summary.unreachable_value = options.value_upper_bound / 10;
  auto value_function = std::make_shared<LatticeValueFunction>(lattice, expectation.Apply(values),
                                                               problem.penalty_weights.outside);
  summary.value_function = value_function;
  return LatticeSolution{std::move(value_function), hold_steps, std::move(summary)};
}

}  // namespace klplan
