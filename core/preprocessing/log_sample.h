// The first rows of a log as dense matrices, for regressions.
#pragma once

#include <vector>

#include "core/data/columns.h"

namespace klplan {

// Columns outside the model are checked on this many rows, so that wide files upload no slower.
inline constexpr int kSampleRowCount = 2000;

// One row for each pair of consecutive state readings that no episode boundary or gap separates.
struct LogSample {
  explicit LogSample(const TableColumns& columns);

  // The values of `column` at `rows`, with NaN for empty cells.
  static Vector GatherValues(const NumberColumn& column, const std::vector<int>& rows);

  std::vector<int> rows;       // Of each pair's first reading.
  std::vector<int> next_rows;  // Of its second.
  Matrix states;               // The logged states only. An empty cell holds the previous value.
  Matrix next_states;
  Matrix inputs;  // The logged states and actions, standardised, and a constant.
};

// Returns the residuals of the least-squares regression of each column of `targets` on `inputs`.
Matrix ComputeResiduals(const Matrix& inputs, const Matrix& targets);

// The standard deviation of a non-empty sample.
double ComputeDeviation(const Vector& values);

}  // namespace klplan
