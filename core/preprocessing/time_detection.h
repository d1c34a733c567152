// Recognises a time column by its values.
#pragma once

#include "core/preprocessing/log_sample.h"

namespace klplan {

// The value of `time.column` which declares that the rows of a log are dt apart.
inline constexpr std::string_view kNoTimeColumn = "none";

// Whether `values` increase at a steady rate, apart from resets and gaps, and are not a counter.
bool IsClock(ConstDoubleSpan values);

// For a log with no time column: returns INVALID_ARGUMENT if a column of `unused` holds time stamps
// which contradict that the rows are `dt` apart.
absl::Status CheckUnusedTime(const TableColumns& columns, const LogSample& sample,
                             const v1::Table& unused, double dt);

}  // namespace klplan
