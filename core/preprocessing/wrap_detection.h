// Detects a state that wraps around, at any period.
#pragma once

#include <optional>

#include "core/data/columns.h"

namespace klplan {

// Returns the period if the state moves through its whole range and jumps from one end to the
// other. The state must have a column.
std::optional<double> FindWrapPeriod(const TableColumns& columns, int state);

// Returns INVALID_ARGUMENT if a state wraps but is not periodic, or has another period.
absl::Status CheckWrapPeriods(const StateSpace& space, const TableColumns& columns);

}  // namespace klplan
