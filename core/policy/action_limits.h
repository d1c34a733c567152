// Restricts a policy to action limits that changed after its solve.
#pragma once

#include "core/policy/policy.h"
#include "klplan/stored/v1/policy_file.pb.h"

namespace klplan {

// Whether `limits` allows every action that `actions` allows. Both have the same size.
bool AllowsAllActions(const ActionSpace& limits, const ActionSpace& actions);

// Whether both allow the same actions, and have the same safe action.
bool HaveEqualLimits(const ActionSpace& first, const ActionSpace& second);

// The value of Policy::action_limits for a policy that was solved for `solved`: `current`, unless
// that allows all of `solved` and has the same safe action.
std::optional<ActionSpace> FindActionRestriction(const ActionSpace& solved,
                                                 const ActionSpace& current);

// The model that the file's policy was solved for, with the actions that apply to it.
v1::ModelSpec GetRestrictedModel(const stored::v1::PolicyFile& file);

// Unpacks the file's policy, restricted to the file's `current_actions`.
absl::StatusOr<Policy> ReadPolicyFromFile(const stored::v1::PolicyFile& file);

}  // namespace klplan
