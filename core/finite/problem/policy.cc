#include "core/finite/problem/policy.h"

#include <absl/container/inlined_vector.h>

#include "core/finite/integer_name.h"

namespace klplan::finite {

absl::StatusOr<Id> Policy::ConvertTimeToStep(double time) const {
  if (problem.horizon == 0) return 0;
  if (time >= 0 && ParseInteger(time))
    return static_cast<Id>(std::min<double>(time, problem.horizon));
  return MakeInvalidArgumentError(
      "The time is {}, but on a finite model it counts whole steps from 0.", time);
}

void Policy::ComputeAction(Id state, Id step, PolicyOutput& output) const {
  if (problem.horizon == 0) step = 0;
  output.cost_to_go = values(state, step);
  output.action = kNone;
  output.outcomes.clear();
  if (problem.stage.IsTerminal(state)) {
    const bool forbidden = problem.stage.terminal_costs[state] == kInfinity;
    output.status = forbidden ? v1::ANSWER_STATUS_FORBIDDEN : v1::ANSWER_STATUS_TERMINAL;
    return;
  }
  output.status = v1::ANSWER_STATUS_PAST_HORIZON;
  if (problem.horizon > 0 && step == problem.horizon) return;
  const bool is_identified = is_value_identified.empty() || is_value_identified[state];
  output.status = is_identified ? v1::ANSWER_STATUS_FINE : v1::ANSWER_STATUS_OUTSIDE_DATA;
  if (is_identified && output.cost_to_go == kInfinity)
    output.status = v1::ANSWER_STATUS_UNREACHABLE;

  const TransitionModel& dynamics = problem.model.GetDynamics(step);
  if (dynamics.HasNoTransitions(state)) return;
  const double* next_values = values.col(problem.horizon > 0 ? step + 1 : 0).data();
  const SparseMatrix& transitions = dynamics.transition_matrix;
  const Id row =
      dynamics.HasActions()
          ? FindGreedyAction(dynamics, state, next_values, problem.stage.discount).state_action
          : state;
  absl::InlinedVector<double, 64> probabilities(
      transitions.weights.begin() + transitions.starts[row],
      transitions.weights.begin() + transitions.starts[row + 1]);
  if (dynamics.HasActions()) {
    output.action = dynamics.actions[row];
  } else {
    ComputeSoftBackup(dynamics, state, next_values, problem.stage.discount, probabilities.data());
  }
  for (Id entry = transitions.starts[row]; const double probability : probabilities) {
    if (probability > 0) output.outcomes.push_back({transitions.columns[entry], probability});
    ++entry;
  }
}

double Policy::GetStateCost(Id state) const {
  return problem.stage.IsTerminal(state) ? problem.stage.terminal_costs[state]
                                         : problem.stage.costs[state];
}

size_t Policy::GetMemoryBytes() const {
  const Index element_count = values.size() + 2 * problem.stage.costs.size() + basis.left.size() +
                              basis.right.size() + basis.base_values.size();
  return problem.model.GetMemoryBytes() + sizeof(double) * element_count;
}

}  // namespace klplan::finite
