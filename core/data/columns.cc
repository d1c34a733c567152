#include "core/data/columns.h"

#include <algorithm>
#include <map>

namespace klplan {
namespace {

// Keeps every square and sum of squares finite.
constexpr double kMaxAbsoluteValue = 1e100;

absl::StatusOr<std::map<std::string, NumberColumn>> IndexColumns(const v1::Table& table) {
  KLPLAN_CHECK(CheckShape(table));
  std::map<std::string, NumberColumn> columns_by_name;
  for (const v1::Column& column : table.columns()) {
    const auto [entry, is_inserted] = columns_by_name.emplace(column.name(), NumberColumn(column));
    if (!is_inserted)
      return MakeInvalidArgumentError("column \"{}\" appears twice.", column.name());
    for (int row = 0; row < column.values_size(); ++row) {
      const double value = column.values(row);
      if ((std::isnan(value) || std::abs(value) > kMaxAbsoluteValue) && entry->second.has(row)) {
        return MakeInvalidArgumentError(
            "row {}, column \"{}\" is {}, but must be a finite number below {}.", row + 1,
            column.name(), value, kMaxAbsoluteValue);
      }
    }
  }
  return columns_by_name;
}

}  // namespace

absl::Status CheckShape(const v1::Table& table) {
  for (const v1::Column& column : table.columns()) {
    const int rows = table.columns(0).values_size();
    if (column.values_size() != rows) {
      return MakeInvalidArgumentError("column \"{}\" has {} rows, but \"{}\" has {}.",
                                      column.name(), column.values_size(), table.columns(0).name(),
                                      rows);
    }
    for (const uint32_t row : column.empty_rows()) {
      if (row >= static_cast<uint32_t>(rows)) {
        return MakeInvalidArgumentError("column \"{}\" has empty_rows past its end.",
                                        column.name());
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TableColumns> TableColumns::Create(const Spaces& spaces, const v1::Table& table) {
  KLPLAN_TRY(auto columns_by_name, IndexColumns(table));
  const bool has_successors = std::ranges::any_of(spaces.state.axes, [&](const StateAxis& axis) {
    return columns_by_name.contains("next_" + axis.name);
  });
  const auto append_column = [&](const std::string& name, bool is_required,
                                 std::vector<NumberColumn>& destination) {
    destination.push_back(columns_by_name[name]);
    return is_required && !destination.back().present()
               ? MakeInvalidArgumentError("there is no column \"{}\".", name)
               : absl::OkStatus();
  };
  TableColumns columns;
  for (const StateAxis& axis : spaces.state.axes) {
    const bool derivable = !has_successors && axis.rate_of >= 0 &&
                           columns_by_name[spaces.state.axes[axis.rate_of].name].present();
    KLPLAN_CHECK(append_column(axis.name, !derivable, columns.states));
    if (has_successors) KLPLAN_CHECK(append_column("next_" + axis.name, true, columns.successors));
  }
  for (const ActionAxis& axis : spaces.action.axes) {
    KLPLAN_CHECK(append_column(axis.name, axis.drives.empty(), columns.actions));
  }
  columns.rows = table.columns(0).values_size();
  columns.time = std::move(columns_by_name["time"]);
  columns.episode = std::move(columns_by_name["episode"]);
  return columns;
}

int TableColumns::FindEpisodeEnd(int begin) const {
  int end = begin + 1;
  while (end < rows && (!episode.has(end) || episode[end] == episode[begin])) ++end;
  return end;
}

}  // namespace klplan
