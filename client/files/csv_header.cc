#include "client/files/csv_header.h"

#include <algorithm>
#include <array>
#include <optional>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "client/files/csv_numbers.h"
#include "client/files/text.h"
#include "core/base/unicode.h"
#include "core/preprocessing/time_detection.h"

namespace klplan {
namespace {

constexpr int kMaxHeaderSearchRows = 200;

struct TimeHeader {
  std::string_view spelling;
  double scale;
};

// PlotJuggler writes "__time", and `rostopic echo -p` writes "%time" in nanoseconds.
constexpr std::array<TimeHeader, 6> kTimeHeaders = {
    {{"time", 1}, {"time_s", 1}, {"time_(s)", 1}, {"time_[s]", 1}, {"__time", 1}, {"%time", 1e-9}}};
constexpr std::array<std::string_view, 6> kTimeLikeHeaders = {"t",    "stamp",   "sec",
                                                              "secs", "seconds", "elapsed"};

std::string NormalizeHeader(std::string_view header) {
  std::string normalized = NormalizeUnicode(header);
  absl::StripAsciiWhitespace(&normalized);
  absl::AsciiStrToLower(&normalized);
  std::ranges::replace_if(normalized, [](char c) { return c == ' ' || c == '-'; }, '_');
  return normalized;
}

template <typename Spec>
const std::string& GetColumnHeader(const Spec& spec) {
  return spec.column().empty() ? spec.name() : spec.column();
}

template <typename Spec>
double GetColumnScale(const Spec& spec) {
  return spec.has_scale() ? spec.scale() : 1;
}

class ColumnMatcher {
 public:
  explicit ColumnMatcher(const CsvRows& row) : row_(row) {}

  absl::StatusOr<std::vector<CsvColumn>> MatchModelColumns(const v1::ModelSpec& model) {
    int successor_count = 0;
    for (const v1::StateSpec& state : model.state()) {
      if (!state.rate_of().empty() && state.column().empty() && !HasColumn(state.name())) continue;
      KLPLAN_CHECK(RequireColumn(state.name(), GetColumnHeader(state), GetColumnScale(state)));
      successor_count += HasColumn(GetSuccessorHeader(state)) ? 1 : 0;
    }
    for (const v1::ActionSpec& action : model.action()) {
      if (!action.drives().empty() && !HasColumn(GetColumnHeader(action))) continue;
      KLPLAN_CHECK(RequireColumn(action.name(), GetColumnHeader(action), GetColumnScale(action)));
    }
    if (successor_count > 0) {
      for (const v1::StateSpec& state : model.state()) {
        KLPLAN_CHECK(RequireColumn("next_" + state.name(), GetSuccessorHeader(state),
                                   GetColumnScale(state)));
      }
      return columns_;
    }
    if (HasColumn("episode")) KLPLAN_CHECK(RequireColumn("episode", "episode", 1));
    KLPLAN_CHECK(MatchTime(model.time()));
    KLPLAN_CHECK(CheckNoSuccessors(model));
    return columns_;
  }

 private:
  bool HasColumn(std::string_view header) const { return !FindCellsByHeader(row_, header).empty(); }
  bool IsCellUsed(size_t cell) const {
    return std::ranges::count(columns_, cell, &CsvColumn::cell) > 0;
  }

  std::string GetSuccessorHeader(const v1::StateSpec& state) const {
    return HasColumn("next_" + GetColumnHeader(state)) ? "next_" + GetColumnHeader(state)
                                                       : "next_" + state.name();
  }

  absl::Status RequireColumn(const std::string& name, std::string_view header, double scale) {
    const std::vector<size_t> cells = FindCellsByHeader(row_, header);
    if (cells.size() > 1 || (cells.size() == 1 && IsCellUsed(cells[0]))) {
      return MakeInvalidArgumentError("line {}: the column {} appears twice, or matches two names.",
                                      row_.GetLineNumber(), QuoteText(header));
    }
    if (cells.empty()) {
      std::vector<std::string> available_headers;
      for (size_t cell = 0; cell < std::min<size_t>(row_.size(), 40); ++cell) {
        available_headers.push_back(QuoteText(row_[cell]));
      }
      return MakeInvalidArgumentError(
          "line {}: there is no column {}. The header has {}. If it is spelled otherwise, "
          "say so with `column:` in the model.",
          row_.GetLineNumber(), QuoteText(header), fmt::join(available_headers, ", "));
    }
    columns_.push_back({name, std::string(row_[cells[0]]), cells[0], scale});
    return absl::OkStatus();
  }

  absl::Status MatchTime(const v1::TimeSpec& time) {
    if (time.column() == kNoTimeColumn) return absl::OkStatus();
    if (!time.column().empty()) return RequireColumn("time", time.column(), GetColumnScale(time));
    for (const auto& [spelling, scale] : kTimeHeaders) {
      if (HasColumn(spelling))
        return RequireColumn("time", spelling, time.has_scale() ? time.scale() : scale);
    }
    // Assuming a spacing of dt for rows that have timestamps would fit the wrong dynamics.
    for (size_t cell = 0; cell < row_.size(); ++cell) {
      const std::string normalized = NormalizeHeader(row_[cell]);
      if (!IsCellUsed(cell) && (normalized.starts_with("time") ||
                                std::ranges::count(kTimeLikeHeaders, normalized) > 0)) {
        return MakeInvalidArgumentError(
            "line {0}: there is no column \"time\", but {1} may be one. Add `time: {{column: "
            "{1}, scale: SECONDS_PER_UNIT}}` to the model. If the rows are dt apart, add `time: "
            "{{column: {2}}}`.",
            row_.GetLineNumber(), QuoteText(row_[cell]), kNoTimeColumn);
      }
    }
    return absl::OkStatus();
  }

  // Parsing independent transitions as a log would pair unrelated rows.
  absl::Status CheckNoSuccessors(const v1::ModelSpec& model) const {
    for (const v1::StateSpec& state : model.state()) {
      for (const char* pattern : {"{}_next", "next{}", "{}next", "{}'"}) {
        const std::string header = fmt::format(fmt::runtime(pattern), GetColumnHeader(state));
        if (HasColumn(header) && !IsCellUsed(FindCellsByHeader(row_, header)[0])) {
          return MakeInvalidArgumentError(
              "line {}: {} looks like a successor. Name it \"next_{}\".", row_.GetLineNumber(),
              QuoteText(header), state.name());
        }
      }
    }
    return absl::OkStatus();
  }

  const CsvRows& row_;
  std::vector<CsvColumn> columns_;
};

}  // namespace

std::vector<size_t> FindCellsByHeader(const CsvRows& row, std::string_view header) {
  const std::string normalized = NormalizeHeader(header);
  std::vector<size_t> exact_matches;
  std::vector<size_t> normalized_matches;
  for (size_t cell = 0; cell < row.size(); ++cell) {
    if (NormalizeHeader(row[cell]) == normalized)
      (row[cell] == header ? exact_matches : normalized_matches).push_back(cell);
  }
  return exact_matches.empty() ? normalized_matches : exact_matches;
}

bool IsUnitsRow(const CsvRows& row) {
  for (size_t cell = 0; cell < row.size(); ++cell) {
    if (row[cell].starts_with('#') || ParseNumber(row[cell]) || LooksNumeric(row[cell]))
      return false;
  }
  return true;
}

std::vector<std::optional<Unit>> ReadUnitRow(const CsvRows& header) {
  std::vector<std::optional<Unit>> units(header.size());
  CsvRows row = header.GetRemainingRows();
  if (!row.ReadNextRow(/*include_comments=*/true) || !IsUnitsRow(row)) return units;
  for (size_t cell = 0; cell < std::min(row.size(), units.size()); ++cell) {
    units[cell] = ParseUnit(std::string(row[cell]));
  }
  return units;
}

absl::Status CheckCellCount(const CsvRows& row, size_t header_width, size_t last_required_cell) {
  bool is_valid = last_required_cell < row.size();
  for (size_t cell = header_width; cell < row.size(); ++cell)
    is_valid = is_valid && row[cell].empty();
  if (is_valid) return absl::OkStatus();
  return MakeInvalidArgumentError("line {}: the row has {} cells, but the header has {}.",
                                  row.GetLineNumber(), row.size(), header_width);
}

absl::StatusOr<CsvRows> FindBestRow(std::string_view text,
                                    const std::function<int(const CsvRows&)>& score) {
  std::pair<int, size_t> best_rank;
  char best_separator = ',';
  int best_line = 0;
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    CsvRows rows(text, separator);
    for (int i = 0; i < kMaxHeaderSearchRows && rows.ReadNextRow(/*include_comments=*/true); ++i) {
      // Free text also splits at whitespace, so that separator loses ties.
      const std::pair rank(score(rows), separator == ' ' ? 0 : rows.size());
      if (rank <= best_rank) continue;
      best_rank = rank;
      best_separator = separator;
      best_line = rows.GetLineNumber();
    }
  }
  if (best_line == 0) return MakeInvalidArgumentError("line 1: the file is empty.");
  CsvRows rows(text, best_separator);
  while (rows.GetLineNumber() < best_line) rows.ReadNextRow(/*include_comments=*/true);
  return rows;
}

absl::StatusOr<CsvRows> FindHeaderRow(std::string_view text,
                                      const std::vector<std::string>& names) {
  return FindBestRow(text, [&](const CsvRows& row) {
    return static_cast<int>(std::ranges::count_if(
        names, [&](const std::string& name) { return !FindCellsByHeader(row, name).empty(); }));
  });
}

absl::StatusOr<CsvHeader> CsvHeader::FindHeader(std::string_view text, const v1::ModelSpec& model) {
  std::vector<std::string> names;
  for (const v1::StateSpec& state : model.state()) names.push_back(GetColumnHeader(state));
  for (const v1::ActionSpec& action : model.action()) names.push_back(GetColumnHeader(action));
  KLPLAN_TRY(CsvRows rows, FindHeaderRow(text, names));
  KLPLAN_TRY(std::vector<CsvColumn> columns, ColumnMatcher(rows).MatchModelColumns(model));
  return CsvHeader{std::move(rows), std::move(columns)};
}

}  // namespace klplan
