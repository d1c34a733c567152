// Finds a model's columns in a CSV file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/files/csv_rows.h"
#include "core/base/status.h"
#include "core/preprocessing/units.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Returns the indices of the cells equal to `header`. If there are none, ignores letter case and
// Unicode form, and treats spaces as underscores.
std::vector<size_t> FindCellsByHeader(const CsvRows& row, std::string_view header);

// Whether a row could give the units below a header, as data loggers write them.
bool IsUnitsRow(const CsvRows& row);

// For each cell of `header`, the unit that the row below it declares, which may be a comment.
std::vector<std::optional<Unit>> ReadUnitRow(const CsvRows& header);

// Returns INVALID_ARGUMENT if `row` lacks a required cell, or has more cells than the header.
absl::Status CheckCellCount(const CsvRows& row, size_t header_width, size_t last_required_cell);

// Scores the first rows under each common separator, and returns a reader at the best row.
absl::StatusOr<CsvRows> FindBestRow(std::string_view text,
                                    const std::function<int(const CsvRows&)>& score);
// The same, for the row that has most of `names`.
absl::StatusOr<CsvRows> FindHeaderRow(std::string_view text, const std::vector<std::string>& names);

struct CsvColumn {
  std::string name;    // The name in the model.
  std::string header;  // The header in the file.
  size_t cell = 0;
  double scale = 1;
};

struct CsvHeader {
  static absl::StatusOr<CsvHeader> FindHeader(std::string_view text, const v1::ModelSpec& model);

  CsvRows rows;  // Positioned at the header.
  std::vector<CsvColumn> columns;
};

}  // namespace klplan
