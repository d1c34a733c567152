// Detects logged actions that the hardware cannot have applied.
#pragma once

#include "core/data/columns.h"

namespace klplan {

// Returns INVALID_ARGUMENT for an action far outside its limits, and for rows outside them in which
// every column is extrapolated linearly. A log may exceed the limits several times otherwise.
absl::Status CheckActionLimits(const Spaces& spaces, const TableColumns& columns);

}  // namespace klplan
