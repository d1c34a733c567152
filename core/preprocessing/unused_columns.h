// The columns of a table that its model does not use.
#pragma once

#include <vector>

#include "core/space/spaces.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Removes the unused numeric columns from `pieces`. Returns, for each table that the pieces form,
// those columns' first rows. Only a table's leading pieces need to have them.
std::vector<v1::Table> ExtractUnusedColumns(const Spaces& spaces, std::vector<v1::Table>& pieces);

// Returns INVALID_ARGUMENT if `table` is a log, and `unused` holds a time or successors without
// which it would be misread. `unused` has the first rows of the table's other columns.
absl::Status CheckUnusedColumns(const v1::ModelSpec& spec, const Spaces& spaces,
                                const v1::Table& table, const v1::Table& unused);

}  // namespace klplan
