#include "server/rpc/answers.h"

namespace klplan {
namespace {

constexpr size_t kMaxBatchSize = 10'000;

static_assert(static_cast<int>(ActionStatus::kOk) == v1::ANSWER_STATUS_FINE);
static_assert(static_cast<int>(ActionStatus::kPastHorizon) == v1::ANSWER_STATUS_PAST_HORIZON);

template <typename Request>
std::optional<double> GetQueryTime(const Request& request) {
  return request.has_time() ? std::optional(request.time()) : std::nullopt;
}

}  // namespace

absl::Status FillAnswer(const v1::QueryRequest& request, Controller& controller,
                        v1::Answer& answer) {
  KLPLAN_TRY(
      const ControlOutput control_output,
      controller.EvaluateQuery(request.state(), request.recent_actions(), GetQueryTime(request)));
  answer.mutable_action()->Add(control_output.action.begin(), control_output.action.end());
  answer.set_cost_to_go(control_output.cost_to_go);
  answer.set_status(static_cast<v1::AnswerStatus>(control_output.action_status));
  return absl::OkStatus();
}

absl::Status FillAnswer(const v1::QueryBatchRequest& request, Controller& controller,
                        v1::QueryBatchResponse& answers) {
  const ConstDoubleSpan states = request.states();
  const ConstDoubleSpan recent_actions = request.recent_actions();
  const size_t state_dimension = controller.spaces().state.size();
  const size_t state_count = states.size() / state_dimension;
  if (states.size() % state_dimension != 0 || state_count > kMaxBatchSize) {
    return MakeInvalidArgumentError(
        "A batch is up to {} states of {} numbers each, but {} numbers were given.", kMaxBatchSize,
        state_dimension, states.size());
  }
  if (state_count > 0 && recent_actions.size() % state_count != 0) {
    return MakeInvalidArgumentError(
        "recent_actions has {} numbers, which {} states cannot share equally.",
        recent_actions.size(), state_count);
  }
  for (size_t i = 0; i < state_count; ++i) {
    const size_t values_per_state = recent_actions.size() / state_count;
    const absl::StatusOr<ControlOutput> control_output = controller.EvaluateQuery(
        states.subspan(i * state_dimension, state_dimension),
        recent_actions.subspan(i * values_per_state, values_per_state), GetQueryTime(request));
    if (!control_output.ok())
      return AnnotateStatus(fmt::format("State {}", i + 1), control_output.status());
    for (const double value : control_output->action) answers.add_actions(value);
    answers.add_costs_to_go(control_output->cost_to_go);
    answers.add_statuses(static_cast<v1::AnswerStatus>(control_output->action_status));
  }
  return absl::OkStatus();
}

}  // namespace klplan
