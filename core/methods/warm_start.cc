#include "core/methods/warm_start.h"

#include <google/protobuf/util/message_differencer.h>

namespace klplan {
namespace {

using google::protobuf::util::MessageDifferencer;

constexpr double kMaxDataGrowthFactor = 1.5;
constexpr double kWarmStartTolerance = 0.05;

// Ranges that come from the data may have moved slightly.
bool IsSameModel(v1::ModelSpec current, const v1::ModelSpec& previous) {
  for (int i = 0; i < std::min(current.state_size(), previous.state_size()); ++i) {
    v1::StateSpec& state = *current.mutable_state(i);
    const v1::StateSpec& old = previous.state(i);
    const double range_change =
        std::abs(state.min() - old.min()) + std::abs(state.max() - old.max());
    if (state.periodic() || range_change > kWarmStartTolerance * (old.max() - old.min())) continue;
    state.set_min(old.min());
    state.set_max(old.max());
  }
  return MessageDifferencer::Equals(current, previous);
}

bool IsWithinRegressionTolerance(const v1::RolloutReport& current,
                                 const v1::RolloutReport& previous) {
  return current.mean_cost() <=
             previous.mean_cost() + kWarmStartTolerance * std::abs(previous.mean_cost()) &&
         current.success_share() >= previous.success_share() - kWarmStartTolerance &&
         current.terminal_share() >= previous.terminal_share() - kWarmStartTolerance &&
         current.forbidden_share() <= previous.forbidden_share();
}

}  // namespace

absl::StatusOr<std::optional<SolveResult>> SolveWithWarmStart(const PreparedProblem& defined,
                                                              const FittedModel& fitted_model,
                                                              const WarmStart& warm_start,
                                                              const ResourceLimits& limits,
                                                              const Progress& progress) {
  const v1::PolicyInfo& info = warm_start.info;
  const uint32_t resumed = info.report().resumed_transitions();
  const uint32_t cold_start_count = resumed > 0 ? resumed : info.fit().transitions();
  const uint32_t count = fitted_model.report.transitions();
  const v1::TaskSpec& task = defined.problem->task.spec;
  if (!task.method().empty() || task.has_finite_horizon() || task.solver().from_scratch() ||
      count <= info.fit().transitions() || count > kMaxDataGrowthFactor * cold_start_count ||
      !MessageDifferencer::Equals(task, info.spec()) ||
      !IsSameModel(defined.problem->model, info.model())) {
    return std::nullopt;
  }
  KLPLAN_TRY(
      std::optional<SolveResult> solve_result,
      SolveOnLatticeWithWarmStart(defined, fitted_model, warm_start.policy, limits, progress));
  if (!solve_result || !solve_result->validation_status.ok() ||
      !IsWithinRegressionTolerance(solve_result->report.rollouts(), info.report().rollouts())) {
    return std::nullopt;
  }
  solve_result->report.set_resumed_transitions(cold_start_count);
  return solve_result;
}

}  // namespace klplan
