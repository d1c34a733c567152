#include "client/onboard/describe.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/space/spaces.h"

namespace klplan::robot {

static_assert(std::is_same_v<Action, absl::InlinedVector<double, kMaxActions>>);

const char* Name(Status status) {
  constexpr std::array kNames = {"fine",     "outside_data", "outside_range", "forbidden",
                                 "terminal", "past_horizon", "bad_query",     "no_answer"};
  return kNames.at(static_cast<size_t>(status) - 1);
}

absl::Status Description::Check(const Signature& expected) const {
  constexpr double kDtRelativeTolerance = 1e-6;  // Accepts a single-precision dt.
  if (signature.states == expected.states && signature.actions == expected.actions &&
      std::abs(expected.dt / signature.dt - 1) < kDtRelativeTolerance) {
    return absl::OkStatus();
  }
  const auto format_signature = [](const Signature& value) {
    return fmt::format("states ({}), actions ({}) and dt {} s", fmt::join(value.states, ", "),
                       fmt::join(value.actions, ", "), value.dt);
  };
  return MakeFailedPreconditionError(
      "Model \"{}\" has {}, but the robot expects {}. Correct one of them.", model_id,
      format_signature(signature), format_signature(expected));
}

bool Description::Accepts(Values state, Values recent_actions, std::optional<double> time) const {
  const auto is_valid_vector = [](Values numbers, size_t count) {
    return numbers.size() == count &&
           std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
  };
  return is_valid_vector(state, signature.states.size()) &&
         (pending_actions == 0 ||
          is_valid_vector(recent_actions, pending_actions * safe_action.size())) &&
         (!needs_time || (time && *time >= 0));
}

absl::StatusOr<Description> MakeDescription(const std::string& model_id,
                                            const std::string& task_name, uint32_t version,
                                            const v1::ModelSpec& model, const v1::TaskSpec& task) {
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  const BoundedVector safe_action = spaces.action.GetSafeAction();
  return Description{.model_id = model_id,
                     .task = task_name,
                     .policy_version = version,
                     .signature = {spaces.state.GetNames(), spaces.action.GetNames(), spaces.dt},
                     .safe_action = Action(safe_action.begin(), safe_action.end()),
                     .pending_actions = spaces.CountPendingActions(),
                     .needs_time = task.has_finite_horizon()};
}

}  // namespace klplan::robot
