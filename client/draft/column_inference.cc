#include "client/draft/column_inference.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>

#include "client/files/csv_header.h"
#include "client/files/csv_numbers.h"
#include "client/files/text.h"
#include "core/preprocessing/time_detection.h"

namespace klplan {
namespace {

constexpr int kRowsBelowHeader = 5;

// Scores `row` as a header: numbers below its text cells add, and its own numbers subtract.
int ComputeHeaderScore(const CsvRows& row) {
  std::vector<int> scores(row.size());
  CsvRows following_rows = row.GetRemainingRows();
  // A unit row would otherwise outscore the header above it.
  if (std::ranges::any_of(ReadUnitRow(row), [](const auto& unit) { return unit.has_value(); })) {
    if (CsvRows next = row.GetRemainingRows(); next.ReadNextRow() && IsUnitsRow(next))
      following_rows.ReadNextRow();
  }
  for (int i = 0; i < kRowsBelowHeader && following_rows.ReadNextRow(); ++i) {
    for (size_t cell = 0; cell < std::min(row.size(), following_rows.size()); ++cell) {
      if (ParseAnyNumber(following_rows[cell]))
        scores[cell] += following_rows.size() == row.size() ? 2 : 1;
    }
  }
  int score = 0;
  for (size_t cell = 0; cell < row.size(); ++cell) {
    if (!row[cell].empty())
      score += ParseAnyNumber(row[cell]) ? -2 * kRowsBelowHeader : scores[cell];
  }
  return score;
}

void DetectClocks(CsvRows rows, std::vector<LogColumn>& columns) {
  std::vector<std::vector<double>> samples(columns.size());
  for (int row = 0; row < kSampleRowCount && rows.ReadNextRow(); ++row) {
    for (size_t cell = 0; cell < std::min(rows.size(), columns.size()); ++cell) {
      if (const auto number = ParseAnyNumber(rows[cell])) samples[cell].push_back(*number);
    }
  }
  for (size_t cell = 0; cell < columns.size(); ++cell)
    columns[cell].is_clock = IsClock(samples[cell]);
}

}  // namespace

bool LogColumn::HeaderContainsAny(std::initializer_list<std::string_view> words) const {
  std::string word;
  char previous_char = 0;
  for (const char c : header + " ") {
    // A word ends at a non-letter or a camel-case boundary.
    if (!absl::ascii_isalpha(c) || (absl::ascii_isupper(c) && absl::ascii_islower(previous_char))) {
      if (std::ranges::count(words, word) > 0) return true;
      word.clear();
    }
    if (absl::ascii_isalpha(c)) word += absl::ascii_tolower(c);
    previous_char = c;
  }
  return false;
}

absl::StatusOr<std::vector<LogColumn>> InferColumns(std::string_view text) {
  KLPLAN_TRY(CsvRows rows, FindBestRow(text, [](const CsvRows& row) {
               return std::max(0, ComputeHeaderScore(row));
             }));
  if (ComputeHeaderScore(rows) <= 0) {
    return MakeInvalidArgumentError(
        "line {}: there is no header with numbers below it. Name the columns in a first row.",
        rows.GetLineNumber());
  }
  std::vector<LogColumn> columns(rows.size());
  const std::vector<std::optional<Unit>> units = ReadUnitRow(rows);
  for (size_t cell = 0; cell < rows.size(); ++cell) {
    columns[cell].header = rows[cell];
    columns[cell].unit = units[cell] ? units[cell] : ParseHeaderUnit(columns[cell].header);
  }
  DetectClocks(rows.GetRemainingRows(), columns);
  // One numeric cell makes a column numeric. ParseCsv reports its invalid cells.
  std::vector<std::string> first_cells(columns.size());
  while (rows.ReadNextRow()) {
    for (size_t cell = 0; cell < std::min(rows.size(), columns.size()); ++cell) {
      LogColumn& column = columns[cell];
      const std::string_view cell_text = rows[cell];
      if (column.is_varying || cell_text == first_cells[cell] || !LooksNumeric(cell_text)) continue;
      const double number = ParseAnyNumber(cell_text).value_or(NAN);
      column.is_varying = !first_cells[cell].empty() && number != column.first_value;
      if (!first_cells[cell].empty()) continue;
      first_cells[cell] = cell_text;
      column.has_timestamps = ParseTimeStamp(cell_text).has_value();
      column.first_value = number;
    }
  }
  return columns;
}

}  // namespace klplan
