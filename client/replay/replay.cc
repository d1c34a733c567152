#include "client/replay/replay.h"

#include <algorithm>

#include "client/files/csv.h"
#include "core/data/table.h"

namespace klplan {

absl::StatusOr<Recording> Recording::ReadLog(const std::string& path, v1::ModelSpec model) {
  // An action that has drives may be left out of a table.
  for (v1::ActionSpec& action : *model.mutable_action()) {
    action.mutable_drives()->insert({model.state(0).name(), "0"});
  }
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_TRY(const v1::Table table, ReadCsv(path, model));
  Recording recording{spaces, Transitions(spaces), {}, {}};
  KLPLAN_CHECK(AnnotateStatus(
      table.source(),
      ReadTable(spaces, table, /*delay=*/0, recording.steps, &recording.times).status()));
  for (Index step = std::ssize(recording.times); step < recording.steps.size(); ++step) {
    recording.times.push_back(static_cast<double>(step) * spaces.dt);
  }
  for (const ActionAxis& axis : spaces.action.axes) {
    recording.is_action_logged.push_back(
        std::ranges::count(table.columns(), axis.name, &v1::Column::name) > 0);
  }
  return recording;
}

Replay::Replay(const Recording& recording, robot::LocalPolicy& policy)
    : version(policy.description().policy_version),
      actions(recording.spaces.action.size(), recording.steps.size()) {
  const Transitions& steps = recording.steps;
  const robot::Description& description = policy.description();
  Matrix pending_actions(actions.rows(), description.pending_actions);
  for (Index step = 0, episode_start_step = 0; step < steps.size(); ++step) {
    if (!steps.continues(step)) episode_start_step = step;
    for (Index i = 0; i < pending_actions.cols(); ++i) {
      const Index command_step = step - pending_actions.cols() + i;
      pending_actions.col(i) = command_step < episode_start_step ? AsVector(description.safe_action)
                                                                 : steps.action(command_step);
    }
    const robot::Answer answer =
        policy.Query(ConstDoubleSpan(steps.state(step).data(), recording.spaces.state.size()),
                     ConstDoubleSpan(pending_actions.data(), pending_actions.size()),
                     static_cast<double>(step - episode_start_step) * recording.spaces.dt);
    actions.col(step) = AsVector(answer.action);
    costs_to_go.push_back(answer.cost_to_go);
    statuses.push_back(answer.status);
  }
}

ActionSummary SummarizeAction(const Recording& recording, int action, const Vector& commands) {
  const ActionAxis& axis = recording.spaces.action.axes[action];
  const auto step_count = static_cast<double>(commands.size());
  const Index saturated_count =
      (commands.array() <= axis.min || commands.array() >= axis.max).count();
  ActionSummary summary{commands.minCoeff(), commands.maxCoeff(),
                        commands.norm() / std::sqrt(step_count),
                        static_cast<double>(saturated_count) / step_count};
  for (Index step = 1; step < commands.size(); ++step) {
    if (!recording.steps.continues(step)) continue;
    summary.max_action_change =
        std::max(summary.max_action_change, std::abs(commands[step] - commands[step - 1]));
  }
  return summary;
}

Matrix GetLoggedActions(const Recording& recording) {
  Matrix actions(recording.spaces.action.size(), recording.steps.size());
  for (Index step = 0; step < actions.cols(); ++step)
    actions.col(step) = recording.steps.action(step);
  return actions;
}

}  // namespace klplan
