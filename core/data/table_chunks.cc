#include "core/data/table_chunks.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/data/columns.h"

namespace klplan {

absl::Status ExtendTable(const v1::Table& continuation, v1::Table& destination) {
  KLPLAN_CHECK(CheckShape(continuation));
  const auto name = [](const v1::Column& column) -> const std::string& { return column.name(); };
  if (!std::ranges::equal(continuation.columns(), destination.columns(), {}, name, name)) {
    return MakeInvalidArgumentError("a table that continues another must have the same columns.");
  }
  for (int i = 0; i < continuation.columns_size(); ++i) {
    v1::Column& column = *destination.mutable_columns(i);
    for (const uint32_t row : continuation.columns(i).empty_rows()) {
      column.add_empty_rows(column.values_size() + row);
    }
    column.mutable_values()->MergeFrom(continuation.columns(i).values());
  }
  destination.mutable_texts()->MergeFrom(continuation.texts());
  return absl::OkStatus();
}

int ComputeChunkRowCount(const v1::Table& table, int max_value_count) {
  return std::max(1, max_value_count / std::max(1, table.columns_size()));
}

v1::Table SliceTable(const v1::Table& table, int begin, int end) {
  v1::Table slice;
  slice.set_source(table.source());
  slice.set_continues(begin > 0 || table.continues());
  for (const v1::Column& column : table.columns()) {
    v1::Column& part = *slice.add_columns();
    part.set_name(column.name());
    part.set_text(column.text());
    const auto at = [&](int row) {
      return column.values().begin() + std::min(row, column.values_size());
    };
    part.mutable_values()->Add(at(begin), at(end));
    const auto& empty = column.empty_rows();
    for (auto row = std::ranges::lower_bound(empty, static_cast<uint32_t>(begin));
         row != empty.end() && std::cmp_less(*row, end); ++row) {
      part.add_empty_rows(*row - begin);
    }
  }
  return slice;
}

absl::StatusOr<std::vector<v1::Table>> JoinTables(std::vector<v1::Table> chunks) {
  if (!chunks.empty() && chunks.front().continues())
    return MakeInvalidArgumentError("The first table has nothing to continue.");
  std::vector<v1::Table> tables;
  for (auto chunk = chunks.begin(); chunk != chunks.end();) {
    const auto end = std::ranges::find(chunk + 1, chunks.end(), false, &v1::Table::continues);
    v1::Table& destination = tables.emplace_back(std::move(*chunk++));
    for (int i = 0; i < destination.columns_size(); ++i) {
      int rows = destination.columns(i).values_size();
      for (const v1::Table& continuation : std::span(chunk, end))
        rows += i < continuation.columns_size() ? continuation.columns(i).values_size() : 0;
      destination.mutable_columns(i)->mutable_values()->Reserve(rows);
    }
    for (; chunk != end; ++chunk)
      KLPLAN_CHECK(ExtendTable(v1::Table(std::move(*chunk)), destination));
  }
  return tables;
}

}  // namespace klplan
