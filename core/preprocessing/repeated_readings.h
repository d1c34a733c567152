// Detects a logger that repeats a sensor's last reading until the next one arrives.
#pragma once

#include <vector>

#include "core/data/columns.h"

namespace klplan {

// Returns the rows of a log in which `state` has a repeated reading, so that they can be treated as
// empty. Returns none for a quantised sensor, a state at rest or a set point. Returns
// INVALID_ARGUMENT if the fresh readings are more than dt apart, since interpolating them would
// bias the action's effect.
absl::StatusOr<std::vector<int>> FindRepeatedReadings(const Spaces& spaces,
                                                      const TableColumns& columns, int state);

}  // namespace klplan
