#include "client/files/finite_columns.h"

#include <algorithm>
#include <set>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "client/files/csv_header.h"
#include "client/files/csv_numbers.h"
#include "client/files/text.h"
#include "core/base/unicode.h"

namespace klplan {
namespace {

using finite::Field;
using finite::Layout;

constexpr int kFiniteSampleRowCount = 1000;

// The first rows' values of an unused column.
struct UnusedNumbers {
  size_t cell = 0;
  std::vector<double> values;
};

// Whether `header` names an identifier or, for a chain, episode metadata.
bool IsMetadataHeader(std::string_view header, bool is_graph) {
  static const std::set<std::string> kIdentifiers = {"", "id", "index", "idx", "key", "row", "seq"};
  static const std::set<std::string> kEpisodeFields = {
      "t",     "time", "timestamp", "step",     "episode",    "run",
      "trial", "seed", "done",      "terminal", "terminated", "truncated"};
  const std::string name = absl::AsciiStrToLower(std::string(header));
  const std::vector<std::string> words = absl::StrSplit(name, absl::ByAnyChar(" _."));
  return kIdentifiers.contains(words.back()) || name.starts_with("unnamed:") ||
         (!is_graph && kEpisodeFields.contains(name));
}

// Whether `values` are consecutive or, unless `require_unit_steps`, mostly increasing.
bool IsRowOrder(const std::vector<double>& values, bool require_unit_steps) {
  constexpr size_t kMinRowCount = 10;  // Fewer weights could be consecutive by chance.
  size_t increase_count = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    if (require_unit_steps ? values[i] == values[i - 1] + 1 : values[i] > values[i - 1])
      ++increase_count;
  }
  return values.size() >= kMinRowCount &&
         (require_unit_steps ? increase_count + 1 == values.size()
                             : 5 * increase_count >= 4 * values.size());
}

// Whether the numeric columns of `row` parse as numbers, unlike those of a comment.
bool HasRowShape(const CsvRows& row, size_t header_width,
                 const std::vector<FiniteColumn>& columns) {
  return row.size() >= header_width &&
         std::ranges::all_of(columns, [&](const FiniteColumn& column) {
           return Layout::IsNameField(column.field) || row[column.cell].empty() ||
                  ParseAnyNumber(row[column.cell]);
         });
}

}  // namespace

absl::Status CheckUnusedNumbers(const CsvRows& header, CsvRows rows, const Layout& layout,
                                const std::vector<FiniteColumn>& columns) {
  const auto is_missing = [&](Field field) {
    return !layout[field].empty() && !std::ranges::contains(columns, field, &FiniteColumn::field);
  };
  const bool is_graph = layout[Field::kCost] == "weight";
  std::vector<UnusedNumbers> unused;
  for (size_t cell = 0; cell < header.size(); ++cell) {
    if (!std::ranges::contains(columns, cell, &FiniteColumn::cell) &&
        !IsMetadataHeader(header[cell], is_graph)) {
      unused.push_back({cell, {}});
    }
  }
  if (unused.empty()) return absl::OkStatus();
  size_t row_count = 0;
  std::set<std::vector<std::string>> distinct_rows;
  for (; row_count < kFiniteSampleRowCount && rows.ReadNextRow(); ++row_count) {
    std::vector<std::string> names;
    for (const FiniteColumn& column : columns) {
      if (Layout::IsNameField(column.field) && column.cell < rows.size()) {
        names.emplace_back(rows[column.cell]);
      }
    }
    distinct_rows.insert(std::move(names));
    for (auto& [cell, values] : unused) {
      const auto number = cell < rows.size() ? ParseAnyNumber(rows[cell]) : std::nullopt;
      if (number) values.push_back(*number);
    }
  }
  const bool has_observed_rows = is_missing(Field::kProbability);
  const bool has_state_header = !FindCellsByHeader(header, "state").empty();
  for (const auto& [cell, values] : unused) {
    if (2 * values.size() <= row_count ||
        IsRowOrder(values, /*require_unit_steps=*/!has_observed_rows))
      continue;
    const auto [min, max] = std::ranges::minmax(values);
    // Observed transitions repeat, and a table of frequencies lists each once. An emission model
    // differs from a sequence of observations by its states and its fractions.
    const bool has_fractions = max <= 1 && std::ranges::any_of(values, [](double value) {
                                 return value > 0 && value < 1;
                               });
    const bool may_be_frequency = has_observed_rows && min >= 0 &&
                                  (layout.state_optional ? has_fractions && has_state_header
                                                         : distinct_rows.size() == row_count);
    const double default_cost = is_graph ? 1 : 0;
    const bool may_be_cost =
        is_missing(Field::kCost) && (min != default_cost || max != default_cost);
    if (!may_be_frequency && !may_be_cost) continue;
    std::vector<std::string> names;
    if (may_be_frequency) names.push_back(QuoteText(layout[Field::kProbability]));
    if (may_be_cost) names.push_back(QuoteText(layout[Field::kCost]));
    return MakeInvalidArgumentError(
        "there is no column {0}, and the numeric column {1} is unused. Rename it to {0}{2}, or "
        "remove it.",
        fmt::to_string(fmt::join(names, " or ")), QuoteText(header[cell]),
        may_be_frequency && max > 1 ? " (divide counts by their sum for each state)" : "");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string_view>> FindHashRows(const CsvRows& header,
                                                           const std::vector<FiniteColumn>& columns,
                                                           bool directed) {
  std::vector<std::string_view> lines;
  const auto first_column = std::ranges::find(columns, size_t{0}, &FiniteColumn::cell);
  if (first_column == columns.end() || !Layout::IsNameField(first_column->field)) return lines;
  std::vector<CsvRows> candidates;
  for (const std::string_view line : header.FindComments()) {
    CsvRows row = header.CreateReaderFor(line);
    row.SetHashRows({line});
    if (!row.ReadNextRow() || !HasRowShape(row, header.size(), columns)) continue;
    lines.push_back(line);
    candidates.push_back(std::move(row));
  }
  if (lines.empty()) return lines;

  absl::flat_hash_set<std::string> names = {NormalizeUnicode(header[0])};
  const auto add_names = [&](const CsvRows& row, size_t first_cell) {
    for (const FiniteColumn& column : columns) {
      if (Layout::IsNameField(column.field) && column.cell >= first_cell &&
          column.cell < row.size()) {
        names.insert(NormalizeUnicode(row[column.cell]));
      }
    }
  };
  for (CsvRows rows = header.GetRemainingRows(); rows.ReadNextRow();) add_names(rows, 0);
  for (const CsvRows& row : candidates) add_names(row, 1);

  std::vector<std::string_view> hash_rows;
  absl::flat_hash_set<std::string> new_names;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string name = NormalizeUnicode(candidates[i][0]);
    if (!names.contains(name)) {
      // Free text, or a commented-out row.
      if (name.size() == 1 || name[1] == ' ' || names.contains(name.substr(1))) continue;
      if (!new_names.insert(name).second && !directed) {
        return MakeInvalidArgumentError(
            "has lines that begin with {}, which could be edges or comments. Quote the name, or "
            "put a "
            "space after the \"#\".",
            QuoteText(name));
      }
    }
    hash_rows.push_back(lines[i]);
  }
  return hash_rows;
}

}  // namespace klplan
