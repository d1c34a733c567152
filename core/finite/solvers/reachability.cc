#include "core/finite/solvers/reachability.h"

#include <algorithm>

namespace klplan::finite {
namespace {

auto GetStateEntries(const TransitionModel& dynamics, Id state) {
  const Ids& starts = dynamics.transition_matrix.starts;
  return dynamics.HasActions() ? Range(starts[dynamics.state_action_starts[state]],
                                       starts[dynamics.state_action_starts[state + 1]])
                               : dynamics.transition_matrix.GetRowEntries(state);
}

// A sufficient test that takes a few sweeps and no transpose. False is inconclusive.
bool CanProveAllStatesExit(const StageProblem& stage) {
  constexpr int kMaxSweepCount = 6;
  const Id count = stage.GetStateCount();
  const TransitionModel& dynamics = *stage.dynamics;
  std::vector<uint8_t> can_exit(count);
  for (const Id state : Range(count)) can_exit[state] = stage.IsTerminal(state) ? 1 : 0;
  const auto successor_can_exit = [&](Id entry) {
    return can_exit[dynamics.transition_matrix.columns[entry]] != 0;
  };
  for (int sweep = 0; sweep < kMaxSweepCount; ++sweep) {
    for (const Id i : Range(count)) {
      const Id state = sweep % 2 == 0 ? i : count - 1 - i;
      if (can_exit[state] == 0 &&
          std::ranges::any_of(GetStateEntries(dynamics, state), successor_can_exit)) {
        can_exit[state] = 1;
      }
    }
    if (std::ranges::count(can_exit, 0) == 0) return true;
  }
  return false;
}

// A state's options are its state-action rows or, in a chain, its entries, which a controller can
// select individually. An option is disabled when any of its successors is removed.
class ViabilityGraph {
 public:
  explicit ViabilityGraph(const StageProblem& stage)
      : stage_(stage),
        enabled_option_counts_(stage.GetStateCount()),
        is_removed_(stage.GetStateCount()) {
    const TransitionModel& dynamics = *stage.dynamics;
    const Ids& first =
        dynamics.HasActions() ? dynamics.state_action_starts : dynamics.transition_matrix.starts;
    for (const Id state : Range(stage.GetStateCount())) {
      enabled_option_counts_[state] = first[state + 1] - first[state];
      source_states_.insert(source_states_.end(), enabled_option_counts_[state], state);
    }
    is_enabled_.assign(source_states_.size(), true);
    SparseMatrix single_entry_rows;
    if (!dynamics.HasActions()) {
      single_entry_rows.columns = dynamics.transition_matrix.columns;
      for (const Id entry : Range(single_entry_rows.GetEntryCount()))
        single_entry_rows.starts.push_back(entry + 1);
    }
    reverse_graph_ =
        ComputeTranspose(dynamics.HasActions() ? dynamics.transition_matrix : single_entry_rows,
                         dynamics.transition_matrix.weights, stage.GetStateCount());
  }

  bool IsRemoved(Id state) const { return is_removed_[state]; }

  void RemoveState(Id first) {
    if (is_removed_[first]) return;
    is_removed_[first] = true;
    for (Ids pending_states = {first}; !pending_states.empty();) {
      const Id state = pending_states.back();
      pending_states.pop_back();
      for (const Id entry : reverse_graph_.GetRowEntries(state)) {
        const Id option = reverse_graph_.columns[entry];
        const Id source_state = source_states_[option];
        if (!is_enabled_[option]) continue;
        is_enabled_[option] = false;
        if (--enabled_option_counts_[source_state] > 0 || is_removed_[source_state] ||
            stage_.IsTerminal(source_state))
          continue;
        is_removed_[source_state] = true;
        pending_states.push_back(source_state);
      }
    }
  }

  // Returns each state's minimum step count to a terminal state over enabled options, or kNone.
  Ids ComputeStepsToExit() const {
    Ids steps(stage_.GetStateCount(), kNone);
    Ids queue;
    for (const Id state : Range(stage_.GetStateCount())) {
      if (stage_.IsTerminal(state) && !is_removed_[state]) steps[queue.emplace_back(state)] = 0;
    }
    for (size_t i = 0; i < queue.size(); ++i) {
      for (const Id entry : reverse_graph_.GetRowEntries(queue[i])) {
        const Id option = reverse_graph_.columns[entry];
        const Id source_state = source_states_[option];
        if (!is_enabled_[option] || is_removed_[source_state] || steps[source_state] != kNone)
          continue;
        steps[source_state] = steps[queue[i]] + 1;
        queue.push_back(source_state);
      }
    }
    return steps;
  }

 private:
  const StageProblem& stage_;
  Ids source_states_;           // By option.
  SparseMatrix reverse_graph_;  // By state, the options that can lead to it.
  std::vector<bool> is_enabled_;
  Ids enabled_option_counts_;  // By state.
  std::vector<bool> is_removed_;
};

}  // namespace

Ids FindViableStates(const StageProblem& stage, bool must_exit) {
  const auto all_states = Range(stage.GetStateCount());
  const auto is_infeasible = [&](Id state) {
    return stage.IsTerminal(state) ? stage.terminal_costs[state] == kInfinity
                                   : stage.dynamics->HasNoTransitions(state);
  };
  if (std::ranges::none_of(all_states, is_infeasible) &&
      (!must_exit || CanProveAllStatesExit(stage))) {
    return {all_states.begin(), all_states.end()};
  }
  ViabilityGraph viability(stage);
  for (const Id state : all_states | std::views::filter(is_infeasible))
    viability.RemoveState(state);
  for (bool changed = must_exit; std::exchange(changed, false);) {
    const Ids steps = viability.ComputeStepsToExit();
    for (const Id state : all_states) {
      if (steps[state] != kNone || viability.IsRemoved(state)) continue;
      viability.RemoveState(state);
      changed = true;
    }
  }
  auto viable =
      all_states | std::views::filter([&](Id state) { return !viability.IsRemoved(state); });
  return {viable.begin(), viable.end()};
}

Ids FindProperPolicy(const StageProblem& stage) {
  const TransitionModel& dynamics = *stage.dynamics;
  const Ids steps = ViabilityGraph(stage).ComputeStepsToExit();
  const std::vector<double> distances(steps.begin(), steps.end());
  Ids state_actions(stage.GetStateCount(), kNone);
  for (const Id state : Range(stage.GetStateCount())) {
    const auto reduces_distance = [&](Id entry) {
      return steps[dynamics.transition_matrix.columns[entry]] < steps[state];
    };
    double min_distance = kInfinity;
    for (const Id state_action : dynamics.GetStateActions(state)) {
      const double distance = dynamics.transition_matrix.Dot(state_action, distances.data());
      if (distance < min_distance &&
          std::ranges::any_of(dynamics.transition_matrix.GetRowEntries(state_action),
                              reduces_distance)) {
        min_distance = distance;
        state_actions[state] = state_action;
      }
    }
  }
  return state_actions;
}

SparseMatrix BuildStateGraph(const TransitionModel& dynamics) {
  SparseMatrix graph{.columns = dynamics.transition_matrix.columns, .weights = {}};
  for (const Id state : Range(dynamics.GetStateCount())) {
    graph.starts.push_back(graph.starts.back() + GetStateEntries(dynamics, state).size());
  }
  return graph;
}

}  // namespace klplan::finite
