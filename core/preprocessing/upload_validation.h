// The checks of a continuous model's table at upload. Stored tables are never checked again.
#pragma once

#include "core/space/spaces.h"
#include "klplan/v1/model_service.pb.h"

namespace klplan {

// Returns INVALID_ARGUMENT if `table` is malformed or would be misread, and otherwise its report.
// Marks repeated sensor readings in `table` as empty cells.
absl::StatusOr<v1::TableReport> PrepareTable(const v1::ModelSpec& spec, const Spaces& spaces,
                                             v1::Table& table);

}  // namespace klplan
