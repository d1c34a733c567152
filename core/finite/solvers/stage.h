// One step of a finite problem.
#pragma once

#include <cmath>
#include <memory>

#include "core/finite/sparse/sparse.h"

namespace klplan::finite {

// Transition probabilities and costs.
//
// A chain has a row of passive probabilities p for each state, which a controller may replace by
// any u at the cost KL(u || p). An MDP has a row for each state-action pair. A graph is a chain,
// the random walk, whose costs are its edge weights.
struct TransitionModel {
  bool HasActions() const { return !state_action_starts.empty(); }
  Id GetStateCount() const {
    return HasActions() ? state_action_starts.size() - 1 : transition_matrix.GetRowCount();
  }
  auto GetStateActions(Id state) const {
    return Range(state_action_starts[state], state_action_starts[state + 1]);
  }
  bool HasNoTransitions(Id state) const {
    return HasActions() ? GetStateActions(state).empty()
                        : transition_matrix.GetRowEntries(state).empty();
  }
  // Appends a state-action row of `other` to the state under construction.
  void AddStateAction(const TransitionModel& other, Id state_action);
  TransitionModel CopyWithoutCosts() const {
    return {state_action_starts, actions, transition_matrix, std::vector<double>(costs.size())};
  }
  size_t GetMemoryBytes() const;

  bool operator==(const TransitionModel&) const = default;

  Ids state_action_starts;         // By state, and one more. Empty for a chain.
  Ids actions;                     // By state-action pair.
  SparseMatrix transition_matrix;  // No probability is zero.
  std::vector<double> costs;       // By entry for a chain, and by state-action pair for an MDP.
};

// A chain's backup: -log of the sum of p exp(-cost - discount v'), which cannot underflow. Writes
// the optimal u of the row's entries to `probabilities`, if given; that is p where the result is
// infinite.
double ComputeSoftBackup(const TransitionModel& dynamics, Id state, const double* values,
                         double discount, double* probabilities = nullptr);

inline double ComputeActionValue(const TransitionModel& dynamics, Id state_action,
                                 const double* values, double discount) {
  return dynamics.costs[state_action] +
         discount * dynamics.transition_matrix.Dot(state_action, values);
}

struct ActionMinimum {
  double value = kInfinity;
  Id state_action = kNone;
  double second_best_value = kInfinity;
};

// Ties resolve to the lowest index.
template <typename CostFunction>
ActionMinimum FindMinimumCostAction(const TransitionModel& dynamics, Id state,
                                    const CostFunction& get_cost) {
  ActionMinimum best{
      kInfinity, dynamics.HasNoTransitions(state) ? kNone : dynamics.state_action_starts[state]};
  for (const Id state_action : dynamics.GetStateActions(state)) {
    const double value = get_cost(state_action);
    best.second_best_value = std::min(best.second_best_value, std::max(best.value, value));
    best.state_action = value < best.value ? state_action : best.state_action;
    best.value = std::min(best.value, value);
  }
  return best;
}

// An MDP's backup.
inline ActionMinimum FindGreedyAction(const TransitionModel& dynamics, Id state,
                                      const double* values, double discount) {
  return FindMinimumCostAction(dynamics, state, [&](Id state_action) {
    return ComputeActionValue(dynamics, state_action, values, discount);
  });
}

// Dispatches to the MDP's or the chain's backup.
inline double ComputeBackup(const TransitionModel& dynamics, Id state, const double* values,
                            double discount) {
  return dynamics.HasActions() ? FindGreedyAction(dynamics, state, values, discount).value
                               : ComputeSoftBackup(dynamics, state, values, discount);
}

inline constexpr double kNonTerminal = std::numeric_limits<double>::quiet_NaN();

struct StageProblem {
  Id GetStateCount() const { return costs.size(); }
  bool IsTerminal(Id state) const { return !std::isnan(terminal_costs[state]); }
  bool HasTerminalState() const { return !terminal_costs.array().isNaN().all(); }

  // Restricts the problem to `retained_states` (ascending), without transitions that can leave
  // them.
  StageProblem RestrictToStates(const Ids& retained_states) const;

  std::shared_ptr<const TransitionModel> dynamics;
  Vector costs;           // Per-step state costs, added to the transition costs.
  Vector terminal_costs;  // Infinite if forbidden, and kNonTerminal if not terminal.
  double discount = 1;
};

}  // namespace klplan::finite
