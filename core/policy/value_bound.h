// The test of a policy's values against the lower bound that its costs imply.
#pragma once

#include <optional>
#include <string>

#include "core/policy/policy.h"

namespace klplan {

// Describes the lowest value of `policy.value_function` if it is NaN, or below
// ComputeValueLowerBound by more than approximation error explains. The sentence has no remedy; the
// caller appends one.
std::optional<std::string> FindValueBoundViolation(const Policy& policy);

}  // namespace klplan
