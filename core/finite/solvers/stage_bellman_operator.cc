#include "core/finite/solvers/stage_bellman_operator.h"

#include <atomic>

#include "core/finite/block_reduction.h"

namespace klplan::finite {

StageBellmanOperator::StageBellmanOperator(const StageProblem& stage)
    : stage_(stage), dynamics_(*stage.dynamics), costs_(stage.terminal_costs) {
  if (dynamics_.HasActions()) {
    state_actions_.assign(stage.GetStateCount(), kNone);
    action_gap_bounds_ = previous_values_ = Vector::Zero(stage.GetStateCount());
    policy_.starts.assign(stage.GetStateCount() + 1, 0);
    // At v = 0 the greedy action minimises the immediate cost, so the transitions are not read.
    ParallelSweep(stage.GetStateCount(), [&](Id begin, Id end) {
      for (const Id state : Range(begin, end)) {
        if (stage.IsTerminal(state)) continue;
        const ActionMinimum best = FindMinimumCostAction(
            dynamics_, state, [&](Id state_action) { return dynamics_.costs[state_action]; });
        state_actions_[state] = best.state_action;
        action_gap_bounds_[state] = best.second_best_value - best.value;
      }
    });
    RebuildPolicyMatrix();
  } else {
    policy_ = {dynamics_.transition_matrix.starts, dynamics_.transition_matrix.columns,
               std::vector<double>(dynamics_.transition_matrix.GetEntryCount())};
  }
}

void StageBellmanOperator::ApplyOptimalityOperator(const Vector& values, Vector& next) {
  const double gap_change_bound = dynamics_.HasActions() ? ComputeGapChangeBound(values) : 0;
  std::atomic<bool> needs_rebuild = false;
  ParallelSweep(stage_.GetStateCount(), [&](Id begin, Id end) {
    bool row_sizes_match = true;
    for (const Id state : Range(begin, end)) {
      if (stage_.IsTerminal(state)) {
        next[state] = stage_.terminal_costs[state];
      } else if (!dynamics_.HasActions()) {
        ComputeOptimalTransitions(state, values, next);
      } else if (action_gap_bounds_[state] > gap_change_bound) {
        action_gap_bounds_[state] -= gap_change_bound;
        next[state] = costs_[state] + stage_.discount * policy_.Dot(state, values.data());
      } else {
        const ActionMinimum best =
            FindGreedyAction(dynamics_, state, values.data(), stage_.discount);
        next[state] = stage_.costs[state] + best.value;
        action_gap_bounds_[state] = best.second_best_value - best.value;
        if (std::exchange(state_actions_[state], best.state_action) == best.state_action) continue;
        row_sizes_match = row_sizes_match &&
                          dynamics_.transition_matrix.GetRowEntries(best.state_action).size() ==
                              policy_.GetRowEntries(state).size();
        if (row_sizes_match) CopyPolicyRow(state);
      }
    }
    if (!row_sizes_match) needs_rebuild = true;
  });
  if (needs_rebuild) RebuildPolicyMatrix();
}

void StageBellmanOperator::ApplyPolicyOperator(const Vector& values, Vector& next) {
  ParallelSweep(stage_.GetStateCount(), [&](Id begin, Id end) {
    const double discount = stage_.discount;
    for (const Id state : Range(begin, end)) {
      next[state] = costs_[state] + discount * policy_.Dot(state, values.data());
    }
  });
}

void StageBellmanOperator::SetStateActions(Ids state_actions) {
  state_actions_ = std::move(state_actions);
  action_gap_bounds_.setZero();
  RebuildPolicyMatrix();
}

double StageBellmanOperator::ComputeGapChangeBound(const Vector& values) {
  const auto block_extrema = ReduceBlocks<2>(values.size(), [&](Index begin, Index length) {
    const auto current = stage_.discount * values.segment(begin, length);
    auto previous = previous_values_.segment(begin, length);
    const Eigen::Array2d extrema((current - previous).minCoeff(), (current - previous).maxCoeff());
    previous = current;
    return extrema;
  });
  return block_extrema.row(1).maxCoeff() - block_extrema.row(0).minCoeff();
}

void StageBellmanOperator::ComputeOptimalTransitions(Id state, const Vector& values, Vector& next) {
  double* probabilities = policy_.weights.data() + policy_.starts[state];
  next[state] = stage_.costs[state] +
                ComputeSoftBackup(dynamics_, state, values.data(), stage_.discount, probabilities);
  costs_[state] = next[state] - stage_.discount * policy_.Dot(state, values.data());
}

void StageBellmanOperator::CopyPolicyRow(Id state) {
  const Id state_action = state_actions_[state];
  for (Id destination = policy_.starts[state];
       const Id entry : dynamics_.transition_matrix.GetRowEntries(state_action)) {
    policy_.columns[destination] = dynamics_.transition_matrix.columns[entry];
    policy_.weights[destination++] = dynamics_.transition_matrix.weights[entry];
  }
  costs_[state] = stage_.costs[state] + dynamics_.costs[state_action];
}

void StageBellmanOperator::RebuildPolicyMatrix() {
  for (const Id state : Range(stage_.GetStateCount())) {
    const Id length = state_actions_[state] == kNone
                          ? 0
                          : dynamics_.transition_matrix.GetRowEntries(state_actions_[state]).size();
    policy_.starts[state + 1] = policy_.starts[state] + length;
  }
  policy_.columns.resize(policy_.starts.back());
  policy_.weights.resize(policy_.starts.back());
  ParallelSweep(stage_.GetStateCount(), [&](Id begin, Id end) {
    for (const Id state : Range(begin, end)) {
      if (state_actions_[state] != kNone) CopyPolicyRow(state);
    }
  });
}

}  // namespace klplan::finite
