// Detects wrong units and unmarked angles, which would otherwise be fitted as dynamics.
#pragma once

#include "core/data/columns.h"

namespace klplan {

// Rejects degrees given for radians, an angle that is not marked periodic, and a velocity that is
// not in the units of its position and the time.
absl::Status ValidateUnits(const Spaces& spaces, const TableColumns& columns);

}  // namespace klplan
