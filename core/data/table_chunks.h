// A table in chunks, each of which `continues` the previous one.
#pragma once

#include <vector>

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// The number of rows that contain at most `max_value_count` values, but at least one.
int ComputeChunkRowCount(const v1::Table& table, int max_value_count);

// Rows [begin, end), without the texts. Each column's empty rows must ascend.
v1::Table SliceTable(const v1::Table& table, int begin, int end);

// Appends the rows of `continuation` to `destination`. Changes nothing and fails if their columns
// differ.
absl::Status ExtendTable(const v1::Table& continuation, v1::Table& destination);

// Appends each chunk that has `continues` set to the previous table.
absl::StatusOr<std::vector<v1::Table>> JoinTables(std::vector<v1::Table> chunks);

}  // namespace klplan
