#include "core/data/table.h"

#include <algorithm>

#include "core/data/log.h"
#include "core/data/table_chunks.h"
#include "core/data/unit_validation.h"

namespace klplan {
namespace {

absl::Status ReadTransitionRows(const TableColumns& columns, TransitionSink& transitions) {
  for (int row = 0; row < columns.rows; ++row) {
    bool is_complete = true;
    const auto point = [&](const std::vector<NumberColumn>& cells) {
      BoundedVector numbers(static_cast<Index>(cells.size()));
      for (Index i = 0; i < numbers.size(); ++i) {
        numbers[i] = cells[i][row];
        is_complete = is_complete && !cells[i].IsMissing(row);
      }
      return numbers;
    };
    const BoundedVector state = point(columns.states);
    const BoundedVector action = point(columns.actions);
    const BoundedVector successor = point(columns.successors);
    if (!is_complete)
      return MakeInvalidArgumentError("row {} has an empty cell. A transition needs them all.",
                                      row + 1);
    transitions.Add(state, action, successor);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::TableReport> ReadSteps(const Spaces& spaces, const TableColumns& columns,
                                          double delay, TransitionSink& transitions,
                                          std::vector<double>* times) {
  if (columns.successors.empty()) return ReadLog(spaces, columns, delay, transitions, times);
  KLPLAN_CHECK(ReadTransitionRows(columns, transitions));
  v1::TableReport report;
  report.set_rows_used(columns.rows);
  return report;
}

}  // namespace

absl::StatusOr<v1::TableReport> ReadTable(const Spaces& spaces, const v1::Table& table,
                                          double delay, TransitionSink& transitions,
                                          std::vector<double>* times) {
  KLPLAN_TRY(const TableColumns columns, TableColumns::Create(spaces, table));
  if (columns.rows == 0) return MakeInvalidArgumentError("there are no rows.");
  const Index before = transitions.added_count();
  KLPLAN_TRY(v1::TableReport report, ReadSteps(spaces, columns, delay, transitions, times));
  if (transitions.added_count() == before) {
    return MakeInvalidArgumentError(
        "its {} rows hold no step of dt ({} s) in which state and action are known.", columns.rows,
        spaces.dt);
  }
  KLPLAN_CHECK(ValidateUnits(spaces, columns));
  report.set_source(table.source());
  report.set_rows(columns.rows);
  report.set_transitions(transitions.added_count() - before);
  return report;
}

absl::StatusOr<std::vector<v1::Table>> SplitTable(const Spaces& spaces, v1::Table table) {
  for (v1::Column& column : *table.mutable_columns())
    std::ranges::sort(*column.mutable_empty_rows());
  KLPLAN_TRY(const TableColumns columns, TableColumns::Create(spaces, table));
  constexpr int kValuesPerChunk = 128 * 1024;
  const int length = ComputeChunkRowCount(table, kValuesPerChunk);
  std::vector<v1::Table> chunks;
  for (int begin = 0, end = 0; begin < columns.rows; begin = end) {
    if (!columns.successors.empty()) end = std::min(begin + length, columns.rows);
    while (end < columns.rows && end < begin + length) end = columns.FindEpisodeEnd(end);
    chunks.push_back(SliceTable(table, begin, end));
  }
  return chunks;
}

absl::Status ReadTableChunk(const Spaces& spaces, const v1::Table& chunk, double delay,
                            TransitionSink& transitions) {
  KLPLAN_TRY(const TableColumns columns, TableColumns::Create(spaces, chunk));
  return ReadSteps(spaces, columns, delay, transitions, nullptr).status();
}

}  // namespace klplan
