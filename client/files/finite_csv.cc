#include "client/files/finite_csv.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include "client/files/compressed.h"
#include "client/files/csv_header.h"
#include "client/files/csv_numbers.h"
#include "client/files/finite_columns.h"
#include "client/files/graph_formats.h"
#include "client/files/name_table.h"
#include "client/files/text.h"
#include "core/finite/integer_name.h"
#include "core/finite/layout.h"

namespace klplan {
namespace {

using finite::Field;
using finite::Layout;

constexpr size_t kMaxFiniteFileBytes = size_t{2} << 30U;

// Returns `column`, followed by its aliases.
std::vector<std::string_view> GetColumnAliases(std::string_view column) {
  static const std::map<std::string_view, std::vector<std::string_view>> kAliases = {
      {"from", {"source", "src", "u"}},
      {"to", {"target", "dst", "v"}},
      {"weight", {"length", "distance", "cost", "w"}},
      {"next_state", {"next", "nextstate"}},
      {"probability", {"prob", "p"}},
      {"behavior_probability", {"behaviour_probability"}},
      {"cost", {"reward"}},
      {"step", {"time", "t"}}};
  if (column.empty()) return {};
  std::vector<std::string_view> aliases = {column};
  if (const auto found = kAliases.find(column); found != kAliases.end()) {
    aliases.insert(aliases.end(), found->second.begin(), found->second.end());
  }
  return aliases;
}

// Returns the cells that match the first alias present in `row`, and that alias.
std::pair<std::vector<size_t>, std::string_view> FindColumn(const CsvRows& row,
                                                            std::string_view column) {
  for (const std::string_view alias : GetColumnAliases(column)) {
    if (auto cells = FindCellsByHeader(row, alias); !cells.empty()) return {cells, alias};
  }
  return {};
}

// Ignoring a misnamed column would silently solve the wrong problem.
absl::Status CheckNoSimilarHeader(const CsvRows& header, Field field, std::string_view column) {
  std::vector<const char*> stems = {"cost", "reward", "weight", "length", "dist"};
  if (field == Field::kProbability) stems = {"prob", "chance", "count", "freq"};
  for (size_t cell = 0; cell < header.size(); ++cell) {
    const std::string name = absl::AsciiStrToLower(std::string(header[cell]));
    if (std::ranges::any_of(stems,
                            [&](const char* stem) { return absl::StrContains(name, stem); })) {
      return MakeInvalidArgumentError(
          "there is no column \"{}\", but {} may be it. Rename that, or remove it.", column,
          QuoteText(header[cell]));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<FiniteColumn>> MatchColumns(const CsvRows& header,
                                                       const Layout& layout) {
  std::vector<FiniteColumn> columns;
  const auto has_field = [&](Field field) {
    return !FindColumn(header, layout[field]).first.empty();
  };
  // Observed transitions and sequences often carry a time or a true state, which is not input.
  const bool has_observed_rows = !has_field(Field::kProbability);
  for (const Field field : finite::kAllFields) {
    if (layout[field].empty() || (has_observed_rows && field == Field::kStep) ||
        (has_observed_rows && field == Field::kState && layout.state_optional)) {
      continue;
    }
    const auto [cells, alias] = FindColumn(header, layout[field]);
    if (cells.size() > 1)
      return MakeInvalidArgumentError("the column \"{}\" appears twice.", alias);
    if (!cells.empty()) {
      columns.push_back({field, cells[0], alias == "reward" ? -1.0 : 1.0});
    } else if (layout.IsRequired(field)) {
      std::vector<std::string_view> expected_columns(layout.columns.begin(), layout.columns.end());
      std::erase(expected_columns, "");
      return MakeInvalidArgumentError(
          "there is no column \"{}\". The file needs a header, whose columns here are {}.",
          layout[field], fmt::join(expected_columns, ","));
    } else if (field == Field::kProbability || field == Field::kCost) {
      KLPLAN_CHECK(CheckNoSimilarHeader(header, field, layout[field]));
    }
  }
  if (layout[Field::kProbability] == "probability" && layout[Field::kAction].empty() &&
      !FindCellsByHeader(header, "action").empty()) {
    return MakeInvalidArgumentError(
        "a chain has no actions. Create the model with `mdp: {{}}`, or drop the column.");
  }
  return columns;
}

// `rows` is positioned at the header, or before a first row of `cell_count` cells.
absl::StatusOr<v1::Table> ReadRows(CsvRows rows, size_t cell_count, const Layout& layout,
                                   const std::vector<FiniteColumn>& columns) {
  NameTable table;
  NumberReader numbers;
  for (const FiniteColumn& column : columns) table.AddColumn(layout[column.field]);
  const auto add_cell = [&](int i, std::string_view cell) -> absl::Status {
    const Field field = columns[i].field;
    if (cell.empty()) {
      // An isolated node's row has only the `from` cell.
      const bool is_isolated_node =
          layout[Field::kState] == "from" && i > 0 && rows[columns[1].cell].empty();
      if (field != Field::kStep && !is_isolated_node)
        return MakeInvalidArgumentError("the cell is empty.");
      table.AddEmptyCell(i);
      return absl::OkStatus();
    }
    if (Layout::IsNameField(field)) return table.AddName(i, cell);
    KLPLAN_TRY(const double number, numbers.ReadNumber(cell, rows.GetLineNumber()));
    if (number < 0 && layout[field] != "cost") {
      return MakeInvalidArgumentError("{} is negative, which no {} can be.", cell, layout[field]);
    }
    table.AddNumber(i, columns[i].sign * number);
    return absl::OkStatus();
  };
  const size_t last_cell = std::ranges::max(columns, {}, &FiniteColumn::cell).cell;
  while (rows.ReadNextRow()) {
    KLPLAN_CHECK(CheckCellCount(rows, cell_count, last_cell));
    for (int i = 0; i < std::ssize(columns); ++i) {
      if (const absl::Status status = add_cell(i, rows[columns[i].cell]); !status.ok()) {
        return MakeInvalidArgumentError("line {}, column \"{}\": {}", rows.GetLineNumber(),
                                        layout[columns[i].field], GetStatusMessage(status));
      }
    }
  }
  if (rows.HasUnclosedQuote())
    return MakeInvalidArgumentError("line {}: a quote is never closed.", rows.GetLineNumber());
  KLPLAN_CHECK(numbers.CheckDecimalMarks());
  return std::move(table).Finish();
}

absl::StatusOr<v1::Table> ReadWithHeader(std::string_view text, const Layout& layout,
                                         bool directed) {
  KLPLAN_TRY(CsvRows header, FindBestRow(text, [&](const CsvRows& row) {
               return static_cast<int>(std::ranges::count_if(layout.columns, [&](auto column) {
                 return !FindColumn(row, column).first.empty();
               }));
             }));
  const std::string location = fmt::format("line {}", header.GetLineNumber());
  const auto columns = MatchColumns(header, layout);
  KLPLAN_CHECK(AnnotateStatus(location, columns.status()));
  KLPLAN_TRY(std::vector<std::string_view> hash_rows, FindHashRows(header, *columns, directed));
  CsvRows sample = header.GetRemainingRows();
  sample.SetHashRows(hash_rows);
  KLPLAN_CHECK(
      AnnotateStatus(location, CheckUnusedNumbers(header, std::move(sample), layout, *columns)));
  header.SetHashRows(std::move(hash_rows));
  const size_t cell_count = header.size();
  return ReadRows(std::move(header), cell_count, layout, *columns);
}

// Without a header, an edge is distinguishable from an unknown header only if its nodes are
// integers.
std::optional<absl::StatusOr<v1::Table>> ReadHeaderlessEdges(std::string_view text,
                                                             const Layout& layout) {
  for (const char separator : {',', ';', '|', ' '}) {
    CsvRows first(text, separator);
    if (!first.ReadNextRow() || first.size() < 2 || first.size() > 3 || !ParseInteger(first[0]) ||
        !ParseInteger(first[1])) {
      continue;
    }
    std::vector<FiniteColumn> columns = {{Field::kState, 0}, {Field::kNext, 1}};
    if (first.size() == 3) columns.push_back({Field::kCost, 2});
    return ReadRows(CsvRows(text, separator), first.size(), layout, columns);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<v1::Table> ParseFinite(std::string_view text, const v1::ModelSpec& model,
                                      v1::UploadRole role) {
  KLPLAN_TRY(const Layout layout, Layout::Create(model, role));
  KLPLAN_TRY(text, GetTextContent(text));
  if (!model.has_graph()) return ReadWithHeader(text, layout, /*directed=*/true);
  if (IsDimacs(text)) return ParseDimacs(text, model.graph().directed());
  if (IsGridMap(text)) return ParseGridMap(text, model.graph().directed());
  absl::StatusOr<v1::Table> table = ReadWithHeader(text, layout, model.graph().directed());
  return table.ok() ? std::move(table) : ReadHeaderlessEdges(text, layout).value_or(table.status());
}

absl::StatusOr<v1::Table> ReadFinite(const std::string& path, const v1::ModelSpec& model,
                                     v1::UploadRole role) {
  KLPLAN_CHECK(Layout::Create(model, role).status());
  KLPLAN_TRY(std::string bytes, ReadFile(path, kMaxFiniteFileBytes));
  const absl::StatusOr<std::string> text = DecompressBytes(std::move(bytes), kMaxFiniteFileBytes);
  absl::StatusOr<v1::Table> table = text.ok() ? ParseFinite(*text, model, role) : text.status();
  if (!table.ok())
    return MakeInvalidArgumentError("{} {}", FormatSourceName(path),
                                    GetStatusMessage(table.status()));
  table->set_source(FormatSourceName(path));
  return table;
}

}  // namespace klplan
