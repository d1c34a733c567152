#pragma once

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// z = sum of weight * z_k, which solves the first-exit problem whose terminal desirability is the
// same sum. There is a policy for each entry of the task's `compose`. Rejects policies that are not
// exact, or that differ in anything but their terminal costs.
absl::StatusOr<SolveResult> ComposePolicies(const std::vector<const Policy*>& components,
                                            const v1::TaskSpec& task);

}  // namespace klplan::finite
