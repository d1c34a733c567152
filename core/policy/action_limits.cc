#include "core/policy/action_limits.h"

#include <algorithm>

#include "core/policy/format.h"

namespace klplan {

bool AllowsAllActions(const ActionSpace& limits, const ActionSpace& actions) {
  return std::ranges::equal(
      limits.axes, actions.axes, [](const ActionAxis& limit, const ActionAxis& axis) {
        return limit.continuous()
                   ? limit.min <= axis.min && axis.max <= limit.max
                   : !axis.continuous() && std::ranges::includes(limit.values, axis.values);
      });
}

bool HaveEqualLimits(const ActionSpace& first, const ActionSpace& second) {
  return AllowsAllActions(first, second) && AllowsAllActions(second, first) &&
         first.GetSafeAction() == second.GetSafeAction();
}

std::optional<ActionSpace> FindActionRestriction(const ActionSpace& solved,
                                                 const ActionSpace& current) {
  if (AllowsAllActions(current, solved) && current.GetSafeAction() == solved.GetSafeAction())
    return std::nullopt;
  return current;
}

v1::ModelSpec GetRestrictedModel(const stored::v1::PolicyFile& file) {
  v1::ModelSpec model = file.policy().model();
  if (!file.current_actions().empty()) *model.mutable_action() = file.current_actions();
  return model;
}

absl::StatusOr<Policy> ReadPolicyFromFile(const stored::v1::PolicyFile& file) {
  KLPLAN_TRY(Policy policy, FromProto(file.policy()));
  KLPLAN_TRY(const Spaces current, Spaces::Create(GetRestrictedModel(file)));
  const ActionSpace& solved = policy.problem->spaces.action;
  if (current.action.GetNames() != solved.GetNames()) {
    return absl::DataLossError("The policy file's current_actions do not match its model.");
  }
  policy.action_limits = FindActionRestriction(solved, current.action);
  return policy;
}

}  // namespace klplan
