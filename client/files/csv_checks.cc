#include "client/files/csv_checks.h"

#include <algorithm>

#include "client/files/csv_numbers.h"
#include "core/preprocessing/log_sample.h"
#include "core/preprocessing/units.h"
#include "core/preprocessing/unused_columns.h"

namespace klplan {
namespace {

ColumnUnits ReadColumnUnits(const CsvHeader& header) {
  const std::vector<std::optional<Unit>> cell_units = ReadUnitRow(header.rows);
  ColumnUnits units;
  for (const CsvColumn& column : header.columns) {
    if (cell_units[column.cell]) units.emplace(column.name, *cell_units[column.cell]);
  }
  return units;
}

v1::Table SampleUnusedColumns(const CsvHeader& header) {
  v1::Table unused;
  std::vector<size_t> cells;
  for (size_t cell = 0; cell < header.rows.size(); ++cell) {
    if (std::ranges::contains(header.columns, cell, &CsvColumn::cell)) continue;
    cells.push_back(cell);
    unused.add_columns()->set_name(std::string(header.rows[cell]));
  }
  if (cells.empty()) return unused;
  CsvRows rows = header.rows.GetRemainingRows();
  for (int row = 0, rows_read = 0; row < kSampleRowCount && rows.ReadNextRow(); ++rows_read) {
    if (rows_read == 0 && IsUnitsRow(rows)) continue;
    for (int i = 0; i < unused.columns_size(); ++i) {
      const auto number = cells[i] < rows.size() ? ParseAnyNumber(rows[cells[i]]) : std::nullopt;
      v1::Column& column = *unused.mutable_columns(i);
      if (!number) column.add_empty_rows(row);
      column.add_values(number.value_or(0));
    }
    ++row;
  }
  return unused;
}

}  // namespace

absl::Status CheckUnsentCells(const CsvHeader& header, const v1::ModelSpec& model,
                              const v1::Table& table) {
  const absl::StatusOr<Spaces> spaces = Spaces::Create(model);
  if (!spaces.ok()) return absl::OkStatus();
  KLPLAN_CHECK(CheckUnusedColumns(model, *spaces, table, SampleUnusedColumns(header)));
  const ColumnUnits units = ReadColumnUnits(header);
  if (units.empty()) return absl::OkStatus();
  KLPLAN_TRY(const TableColumns columns, TableColumns::Create(*spaces, table));
  return CheckUnits(model, *spaces, columns, units);
}

}  // namespace klplan
