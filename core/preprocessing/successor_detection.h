// Recognises successor columns by their values.
#pragma once

#include "core/preprocessing/log_sample.h"

namespace klplan {

// Returns INVALID_ARGUMENT if columns of `unused` hold the successors of the states, and the next
// row does not. Reading such a table as a log would link unrelated rows.
absl::Status CheckUnusedSuccessors(const v1::ModelSpec& spec, const TableColumns& columns,
                                   const LogSample& sample, const v1::Table& unused);

}  // namespace klplan
