// Infers the columns of a log without a model.
#pragma once

#include <string>
#include <vector>

#include "core/preprocessing/units.h"

namespace klplan {

struct LogColumn {
  // Whether any word of the header is one of `words`, which are in lower case.
  bool HeaderContainsAny(std::initializer_list<std::string_view> words) const;

  std::string header;
  bool is_varying = false;      // Whether it holds numbers, and they differ.
  bool has_timestamps = false;  // Whether it holds dates or times of day.
  bool is_clock = false;        // Whether it increases at a steady rate, and is not a counter.
  double first_value = 0;
  std::optional<Unit> unit;  // From the unit row, or else from the header.
};

// The header is the row with the most text cells above numeric cells.
absl::StatusOr<std::vector<LogColumn>> InferColumns(std::string_view text);

}  // namespace klplan
