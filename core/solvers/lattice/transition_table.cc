#include "core/solvers/lattice/transition_table.h"

#include "core/base/parallel.h"
#include "core/policy/step_evaluator.h"
#include "core/simulation/problem_scales.h"
#include "core/solvers/action_discretization.h"

namespace klplan {
namespace {

// Whether some box of one cell, in `box` and aligned with its bisections, is inside the set.
bool ContainsCell(const Condition& condition, const StateBox& box, const BoundedVector& cell_widths,
                  Interval time) {
  if (!condition.MayHold(box, time)) return false;
  if (condition.AlwaysHolds(box, time)) return true;
  BoundedVector cell_counts = (box.max - box.min).cwiseQuotient(cell_widths);
  for (int i = 0; i < cell_counts.size(); ++i) {
    if (!condition.expression().ReadsVariable(i)) cell_counts[i] = 0;
  }
  Index axis = 0;
  if (cell_counts.maxCoeff(&axis) < 1.5) return false;
  StateBox lower = box;
  StateBox upper = box;
  lower.max[axis] = upper.min[axis] =
      box.min[axis] + std::round(cell_counts[axis] / 2) * cell_widths[axis];
  return ContainsCell(condition, lower, cell_widths, time) ||
         ContainsCell(condition, upper, cell_widths, time);
}

class TableBuilder {
 public:
  TableBuilder(const Problem& problem, const Lattice& lattice,
               const std::vector<BoundedVector>& terminal_tolerances)
      : problem_(problem), lattice_(lattice), step_evaluator_(problem), grid_predictions_(problem) {
    step_evaluator_.constraints().SetTerminalTolerances(terminal_tolerances);
  }

  void FillPoint(Index point, const BoundedVector& state, int hold_steps, int first_step,
                 TransitionTable& table) {
    const PenaltyWeights& penalty_weights = problem_.penalty_weights;
    step_evaluator_.PredictGridActions(state, grid_predictions_);
    bool has_penalties = false;
    for (int action = 0; action < problem_.actions.size(); ++action) {
      const StepPrediction prediction = grid_predictions_.Interpolate({.grid_index = action});
      const StepResult step_result =
          step_evaluator_.IntegrateConstantAction(state, prediction, hold_steps, first_step);
      const Index entry = point * problem_.actions.size() + action;
      for (int i = 0; i < lattice_.dimensions(); ++i) {
        table.cell_displacements(i, entry) =
            static_cast<float>((step_result.end[i] - state[i]) * lattice_.cells_per_unit(i));
      }
      table.exits[entry] = static_cast<uint8_t>(step_result.exits);
      if (step_result.exits) {
        // The penalty for a narrow exit is left out: a query avoids it at almost no cost.
        table.costs[entry] =
            step_result.cost + step_result.violation_penalty +
            step_result.discounted_seconds *
                (penalty_weights.time +
                 ComputeUncertaintyPenalty(penalty_weights.uncertainty, prediction.uncertainty));
        continue;
      }
      table.costs[entry] = step_result.cost + step_result.discounted_seconds * penalty_weights.time;
      if (table.penalties.empty()) continue;
      table.penalties[entry] = {static_cast<float>(prediction.uncertainty),
                                static_cast<float>(step_result.violation_penalty),
                                step_result.exit_risk};
      has_penalties |= prediction.uncertainty > 0 || step_result.violation_penalty > 0 ||
                       step_result.exit_risk.probability > 0;
    }
    if (has_penalties) table.has_penalties[point] = 1;
  }

 private:
  const Problem& problem_;
  const Lattice& lattice_;
  StepEvaluator step_evaluator_;
  ActionGridPredictions grid_predictions_;
};

absl::Status CheckFinite(const Problem& problem, const Lattice& lattice,
                         const TransitionTable& table) {
  if (table.costs.allFinite() && table.cell_displacements.allFinite()) return absl::OkStatus();
  Index entry = 0;
  while (std::isfinite(table.costs[entry]) && table.cell_displacements.col(entry).allFinite())
    ++entry;
  const int action_count = problem.actions.size();
  const BoundedVector state = lattice.GetState(lattice.GetIndices(entry / action_count));
  if (table.cell_displacements.col(entry).allFinite()) {
    return MakeNonFiniteCostError(problem.spaces, state,
                                  problem.actions.grid_points()[entry % action_count]);
  }
  return MakeFailedPreconditionError(
      "The model's prediction is not finite at {}. Check `drives`, or narrow the ranges.",
      problem.spaces.state.Describe(state));
}

}  // namespace

std::vector<BoundedVector> ComputeTerminalTolerances(const Problem& problem,
                                                     const Lattice& lattice) {
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  const BoundedVector cell_widths = GetCellWidths(lattice);
  // Terminal sets often begin at an edge of the domain.
  StateBox box = StateBox::CreateFromRanges(problem.domain);
  box = {box.min - 2 * cell_widths, box.max + 2 * cell_widths};
  const double end_seconds = problem.task.horizon * problem.spaces.dt;
  std::vector<BoundedVector> tolerances;
  for (const Costs::Terminal& terminal : costs.terminals()) {
    // A set that changes with time is planned to as it is.
    const bool is_resolved = terminal.when.expression().ReadsVariable(lattice.dimensions()) ||
                             !terminal.when.MayHold(box, {0, end_seconds}) ||
                             ContainsCell(terminal.when, box, cell_widths, {0, end_seconds});
    tolerances.push_back(is_resolved ? BoundedVector() : BoundedVector(cell_widths / 2));
  }
  return tolerances;
}

absl::StatusOr<TransitionTable> TransitionTable::Create(const PreparedProblem& prepared,
                                                        const Lattice& lattice, int hold_steps,
                                                        int first_step, const Progress& progress) {
  const Problem& problem = *prepared.problem;
  const Index entry_count = lattice.size() * problem.actions.size();
  TransitionTable table{Eigen::MatrixXf(lattice.dimensions(), entry_count), Vector(entry_count),
                        std::vector<uint8_t>(entry_count)};
  if (problem.uncertainty.values.size() > 0 || problem.margin_deviations.size() > 0) {
    table.penalties.resize(entry_count);
    table.has_penalties.resize(lattice.size());
  }
  const double discount = problem.task.discount;
  const double seconds =
      problem.spaces.dt *
      (discount == 1 ? hold_steps : (1 - std::pow(discount, hold_steps)) / (1 - discount));
  table.uncertainty_weight = seconds * problem.penalty_weights.uncertainty;
  table.min_cost = seconds * (prepared.running_cost_lower_bound + problem.penalty_weights.time);
  for (int i = 0; i < problem.spaces.action.size(); ++i) {
    table.needs_linear_cost[i] =
        problem.spaces.action.axes[i].continuous() && problem.actions.levels()[i].size() == 3 &&
        MeasureInterpolationErrors(problem, i).cost > kInterpolationTolerance;
  }
  // Half a transition's cost keeps a query's short look-ahead from stalling against a wall.
  table.ghost_points = GhostPoints(problem, lattice, hold_steps, first_step,
                                   seconds * prepared.scales.running_cost_scale / 2);
  const std::vector<BoundedVector> tolerances = ComputeTerminalTolerances(problem, lattice);
  PerWorker<TableBuilder> builders(problem, lattice, tolerances);
  ParallelFor(lattice.size(), 128, [&](Index begin, Index end) {
    TableBuilder& builder = builders.GetThreadWorkspace();
    lattice.ForEach(begin, end, [&](Index point, const Lattice::Indices& indices) {
      if (!progress.cancelled())
        builder.FillPoint(point, lattice.GetState(indices), hold_steps, first_step, table);
    });
  });
  KLPLAN_CHECK(progress.CheckNotCancelled());
  KLPLAN_CHECK(CheckFinite(problem, lattice, table));
  table.has_exit_risk = std::ranges::any_of(
      table.penalties, [](const Penalties& entry) { return entry.exit_risk.probability > 0; });
  return table;
}

}  // namespace klplan
