#include "core/preprocessing/unused_columns.h"

#include <algorithm>
#include <set>

#include "core/data/table_chunks.h"
#include "core/preprocessing/successor_detection.h"
#include "core/preprocessing/time_detection.h"

namespace klplan {
namespace {

int CountRows(const v1::Table& table) {
  return table.columns().empty() ? 0 : table.columns(0).values_size();
}

}  // namespace

std::vector<v1::Table> ExtractUnusedColumns(const Spaces& spaces, std::vector<v1::Table>& pieces) {
  std::set<std::string> used_names = {"time", "episode"};
  for (const StateAxis& axis : spaces.state.axes)
    used_names.insert({axis.name, "next_" + axis.name});
  for (const ActionAxis& axis : spaces.action.axes) used_names.insert(axis.name);
  std::vector<v1::Table> samples;
  int row_offset = 0;
  for (v1::Table& piece : pieces) {
    if (samples.empty() || !piece.continues()) {
      samples.emplace_back();
      row_offset = 0;
    }
    if (!CheckShape(piece).ok()) continue;  // Reading the table reports it.
    const int row_count = CountRows(piece);
    v1::Table unused;
    google::protobuf::RepeatedPtrField<v1::Column> columns;
    columns.Swap(piece.mutable_columns());
    for (v1::Column& column : columns) {
      const bool is_used = column.text() || used_names.contains(column.name());
      *(is_used ? piece : unused).add_columns() = std::move(column);
    }
    v1::Table& sample = samples.back();
    if (row_offset == 0) {
      sample = std::move(unused);
    } else if (row_offset < kSampleRowCount && row_offset == CountRows(sample)) {
      ExtendTable(unused, sample).IgnoreError();  // A piece with other columns ends the sample.
    }
    row_offset += row_count;
  }
  return samples;
}

absl::Status CheckUnusedColumns(const v1::ModelSpec& spec, const Spaces& spaces,
                                const v1::Table& table, const v1::Table& unused) {
  const int row_count = std::min({CountRows(table), CountRows(unused), kSampleRowCount});
  if (row_count == 0) return absl::OkStatus();
  KLPLAN_TRY(TableColumns columns, TableColumns::Create(spaces, table));
  if (!columns.successors.empty()) return absl::OkStatus();
  columns.rows = row_count;
  const LogSample sample(columns);
  if (sample.rows.empty()) return absl::OkStatus();
  KLPLAN_CHECK(CheckUnusedSuccessors(spec, columns, sample, unused));
  if (columns.time.present() || spec.time().column() == kNoTimeColumn) return absl::OkStatus();
  return CheckUnusedTime(columns, sample, unused, spaces.dt);
}

}  // namespace klplan
