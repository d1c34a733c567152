#include "core/finite/solvers/stage.h"

#include <algorithm>

namespace klplan::finite {

void TransitionModel::AddStateAction(const TransitionModel& other, Id state_action) {
  for (const Id entry : other.transition_matrix.GetRowEntries(state_action)) {
    transition_matrix.Add(other.transition_matrix.columns[entry],
                          other.transition_matrix.weights[entry]);
  }
  transition_matrix.EndRow();
  actions.push_back(other.actions[state_action]);
  costs.push_back(other.costs[state_action]);
}

size_t TransitionModel::GetMemoryBytes() const {
  return sizeof(Id) * (state_action_starts.size() + actions.size() +
                       transition_matrix.GetRowCount() + transition_matrix.GetEntryCount()) +
         sizeof(double) * (transition_matrix.GetEntryCount() + costs.size());
}

double ComputeSoftBackup(const TransitionModel& dynamics, Id state, const double* values,
                         double discount, double* probabilities) {
  const SparseMatrix& transitions = dynamics.transition_matrix;
  const auto get_cost = [&](Id entry) {
    return dynamics.costs[entry] + discount * values[transitions.columns[entry]];
  };
  double min_cost = kInfinity;
  for (const Id entry : transitions.GetRowEntries(state))
    min_cost = std::min(min_cost, get_cost(entry));
  double sum = 0;
  Id count = 0;
  for (const Id entry : transitions.GetRowEntries(state)) {
    const double term = transitions.weights[entry] *
                        (min_cost < kInfinity ? std::exp(min_cost - get_cost(entry)) : 1);
    if (probabilities != nullptr) probabilities[count++] = term;
    sum += term;
  }
  for (const Id i : Range(count)) probabilities[i] /= sum;
  return min_cost - std::log(sum);
}

StageProblem StageProblem::RestrictToStates(const Ids& retained_states) const {
  // A full index table would make many small restrictions take quadratic time.
  const bool use_binary_search = retained_states.size() < GetStateCount() / 16;
  Ids index_table(use_binary_search ? 0 : GetStateCount(), kNone);
  for (const Id i : Range(use_binary_search ? 0 : retained_states.size()))
    index_table[retained_states[i]] = i;
  const auto get_index = [&](Id state) -> Id {
    if (!use_binary_search) return index_table[state];
    const auto position = std::ranges::lower_bound(retained_states, state);
    return position != retained_states.end() && *position == state
               ? position - retained_states.begin()
               : kNone;
  };
  const SparseMatrix& transitions = dynamics->transition_matrix;
  const auto is_retained = [&](Id entry) { return get_index(transitions.columns[entry]) != kNone; };
  auto restricted = std::make_shared<TransitionModel>();
  if (dynamics->HasActions()) restricted->state_action_starts = {0};
  for (const Id state : retained_states) {
    if (dynamics->HasActions()) {
      for (const Id state_action : dynamics->GetStateActions(state)) {
        if (std::ranges::all_of(transitions.GetRowEntries(state_action), is_retained))
          restricted->AddStateAction(*dynamics, state_action);
      }
      restricted->state_action_starts.push_back(restricted->actions.size());
      continue;
    }
    for (const Id entry : transitions.GetRowEntries(state)) {
      if (!is_retained(entry)) continue;
      restricted->transition_matrix.Add(transitions.columns[entry], transitions.weights[entry]);
      restricted->costs.push_back(dynamics->costs[entry]);
    }
    restricted->transition_matrix.EndRow();
  }
  for (Id& column : restricted->transition_matrix.columns) column = get_index(column);
  return {restricted, costs(retained_states), terminal_costs(retained_states), discount};
}

}  // namespace klplan::finite
