// Value-based checks of a finite model's CSV columns.
#pragma once

#include <vector>

#include "client/files/csv_rows.h"
#include "core/finite/layout.h"

namespace klplan {

struct FiniteColumn {
  finite::Field field;
  size_t cell;
  double sign = 1;
};

// Returns INVALID_ARGUMENT if the file lacks its weight, cost or probability column, and has an
// unused numeric column that could be it. `rows` are those after `header`.
absl::Status CheckUnusedNumbers(const CsvRows& header, CsvRows rows, const finite::Layout& layout,
                                const std::vector<FiniteColumn>& columns);

// The lines after `header` that begin with '#' and are rows, since the '#' is part of a name. They
// are views of the file's text, in order. Returns INVALID_ARGUMENT where that is ambiguous, and
// reading comments as rows would add paths to a graph that is not `directed`.
absl::StatusOr<std::vector<std::string_view>> FindHashRows(const CsvRows& header,
                                                           const std::vector<FiniteColumn>& columns,
                                                           bool directed);

}  // namespace klplan
