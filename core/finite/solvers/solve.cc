#include "core/finite/solvers/solve.h"

#include <numeric>

#include "core/finite/solvers/desirability.h"
#include "core/finite/solvers/policy_iteration.h"
#include "core/finite/solvers/reachability.h"

namespace klplan::finite {
namespace {

Solution MakeConstantSolution(const StageProblem& stage, double value) {
  Solution solution;
  solution.values.setConstant(stage.GetStateCount(), value);
  solution.actions.assign(stage.dynamics->HasActions() ? stage.GetStateCount() : 0, kNone);
  solution.converged = true;
  return solution;
}

// Merges the solution of the problem restricted to `states` into `full_solution`.
void MergeSolution(const Solution& partial_solution, const Ids& states, Solution& full_solution) {
  full_solution.values(states) = partial_solution.values;
  for (const Id i : Range(partial_solution.actions.size())) {
    if (partial_solution.actions[i] != kNone)
      full_solution.actions[states[i]] = partial_solution.actions[i];
  }
  full_solution.residual = std::max(full_solution.residual, partial_solution.residual);
  full_solution.sweeps += partial_solution.sweeps;
  full_solution.converged = full_solution.converged && partial_solution.converged;
  if (partial_solution.witness_state != kNone)
    full_solution.witness_state = states[partial_solution.witness_state];
  if (partial_solution.second_witness_state != kNone)
    full_solution.second_witness_state = states[partial_solution.second_witness_state];
}

Solution TryLinearAverage(const StageProblem& stage, const SolveContext& context) {
  if (!stage.dynamics->HasActions()) return DesirabilitySolver(stage, context).SolveAverage();
  Solution unconverged = MakeConstantSolution(stage, 0);
  unconverged.converged = false;
  return unconverged;
}

// The gain is uniform if all closed classes have the same gain and no set of transient states has a
// lower one. The latter is a first-exit problem with the gain subtracted from its costs.
Solution SolveAverage(const StageProblem& stage, double tolerance, const SolveContext& context) {
  Solution full_solution = TryLinearAverage(stage, context);
  if (full_solution.converged) return full_solution;
  const SparseMatrix graph = BuildStateGraph(*stage.dynamics);
  const StronglyConnectedComponents components(graph);
  if (components.count == 1)
    return SolveCommunicating(stage, full_solution.values, tolerance, context);

  full_solution = MakeConstantSolution(stage, kNonTerminal);
  const std::vector<Ids> classes = components.FindClosedClasses(graph);
  for (const Ids& states : classes) {
    Solution partial_solution = SolveAverage(stage.RestrictToStates(states), tolerance, context);
    partial_solution.values.array() -= partial_solution.values.minCoeff();
    MergeSolution(partial_solution, states, full_solution);
    if (!partial_solution.converged) return full_solution;
    if (&states == classes.data()) full_solution.gain = partial_solution.gain;
    if (std::abs(partial_solution.gain - full_solution.gain) >
        2 * full_solution.residual + 1e-10 * std::abs(full_solution.gain)) {
      full_solution.witness_state = states.front();
      break;
    }
  }
  if (full_solution.witness_state == kNone) {
    Ids all_states(stage.GetStateCount());
    std::ranges::iota(all_states, 0);
    const StageProblem transient_problem{stage.dynamics, stage.costs.array() - full_solution.gain,
                                         full_solution.values};
    MergeSolution(SolveFirstExit(transient_problem, tolerance, context), all_states, full_solution);
  }
  if (full_solution.witness_state != kNone) {
    full_solution.second_witness_state = classes.front().front();
    full_solution.converged = false;
  }
  return full_solution;
}

Solution SolveViable(const StageProblem& stage, bool must_exit, double tolerance,
                     const SolveContext& context) {
  if (!stage.terminal_costs.hasNaN()) {
    Solution terminal_solution = MakeConstantSolution(stage, 0);
    terminal_solution.values = stage.terminal_costs;
    return terminal_solution;
  }
  if (must_exit) return SolveFirstExit(stage, tolerance, context);
  if (stage.discount < 1) {
    return SolveDiscounted(stage, tolerance * (1 - stage.discount) / 2, context);
  }
  Solution solution = SolveAverage(stage, tolerance, context);
  solution.values.array() -= solution.values.minCoeff();
  return solution;
}

}  // namespace

Solution SolveStationary(const StageProblem& stage, bool must_exit, double tolerance,
                         const SolveContext& context) {
  const Ids viable = FindViableStates(stage, must_exit);
  if (viable.size() == stage.GetStateCount())
    return SolveViable(stage, must_exit, tolerance, context);
  const Solution partial_solution =
      SolveViable(stage.RestrictToStates(viable), must_exit, tolerance, context);
  Solution full_solution = MakeConstantSolution(stage, kInfinity);
  MergeSolution(partial_solution, viable, full_solution);
  full_solution.gain = partial_solution.gain;
  return full_solution;
}

}  // namespace klplan::finite
