// Fills in PolicyInfo.defect.
#pragma once

#include "server/store/store.h"

namespace klplan {

// Checks each version that a store of format 1 held, and stores the result, so that no version is
// checked twice. Later versions were validated by their solves.
absl::Status CheckMigratedPolicies(Store& store);

// If the version is restricted to `current_model`'s actions, puts those in `info.model`. Adds a
// defect if the version was solved for actions that they exclude.
void DescribeActionRestriction(const v1::ModelSpec& current_model, v1::PolicyInfo& info);

// Logs `info.defect`, if there is one.
void LogPolicyDefect(const std::string& model_id, const v1::PolicyInfo& info);

}  // namespace klplan
