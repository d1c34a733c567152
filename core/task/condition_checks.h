#pragma once

#include "core/task/task.h"

namespace klplan {

// Returns INVALID_ARGUMENT for a `terminal`, `forbidden` or `success` condition that no state
// satisfies, or whose interval of an angle is cut off where that angle wraps. Stored policies are
// not subject to this check, so it is separate from Task::Create.
absl::Status CheckConditions(const Task& task, const Spaces& spaces);

}  // namespace klplan
