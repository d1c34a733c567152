#include "client/files/csv.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <map>
#include <span>
#include <thread>

#include <fmt/format.h>

#include "client/files/compressed.h"
#include "client/files/csv_checks.h"
#include "client/files/csv_header.h"
#include "client/files/csv_numbers.h"
#include "client/files/text.h"
#include "core/data/table_chunks.h"

namespace klplan {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kMaxCsvBytes = size_t{4} << 30U;
constexpr size_t kCsvChunkBytes = size_t{1} << 20U;

class TableBuilder {
 public:
  explicit TableBuilder(const CsvHeader& header)
      : columns_(header.columns),
        header_cell_count_(header.rows.size()),
        last_cell_index_(std::ranges::max(columns_, {}, &CsvColumn::cell).cell) {
    for (const CsvColumn& column : columns_) {
      table_.add_columns()->set_name(column.name);
      requires_all_cells_ = requires_all_cells_ || column.name.starts_with("next_");
    }
  }

  // Reads the remaining rows. The first row of the file may be a unit row.
  absl::Status ReadRows(CsvRows& rows, bool is_first_row) {
    for (; rows.ReadNextRow(); is_first_row = false) {
      if (!is_first_row || !IsUnitsRow(rows)) KLPLAN_CHECK(AddRow(rows));
    }
    return rows.HasUnclosedQuote()
               ? MakeInvalidArgumentError("line {}: a quote is never closed.", rows.GetLineNumber())
               : absl::OkStatus();
  }

  // Merges the chunks of one file.
  static absl::StatusOr<v1::Table> MergeChunks(std::vector<TableBuilder> chunks) {
    TableBuilder& merged = chunks.front();
    std::vector<v1::Table> tables;
    for (TableBuilder& chunk : chunks) {
      if (&chunk != &merged) merged.RenumberEpisodes(chunk);
      merged.number_reader_.Merge(chunk.number_reader_);
      tables.emplace_back(std::move(chunk.table_)).set_continues(&chunk != &merged);
    }
    KLPLAN_CHECK(merged.number_reader_.CheckDecimalMarks());
    KLPLAN_TRY(tables, JoinTables(std::move(tables)));
    return std::move(tables.front());
  }

 private:
  double GetEpisodeIndex(std::string_view name) {
    const auto [entry, is_inserted] = episodes_.try_emplace(std::string(name), episodes_.size());
    if (is_inserted) episode_names_.emplace_back(name);
    return entry->second;
  }

  // Maps the episode indices of `later_chunk` to those of the merged table.
  void RenumberEpisodes(TableBuilder& later_chunk) {
    for (v1::Column& column : *later_chunk.table_.mutable_columns()) {
      if (column.name() != "episode" || later_chunk.episodes_.empty()) continue;
      std::vector<double> episode_indices(later_chunk.episodes_.size());
      std::ranges::transform(later_chunk.episode_names_, episode_indices.begin(),
                             [&](const std::string& name) { return GetEpisodeIndex(name); });
      for (double& value : *column.mutable_values())
        value = episode_indices[static_cast<size_t>(value)];
      for (const uint32_t row : column.empty_rows()) column.set_values(static_cast<int>(row), 0);
    }
  }

  absl::Status AddRow(const CsvRows& row) {
    KLPLAN_CHECK(CheckCellCount(row, header_cell_count_, last_cell_index_));
    for (int i = 0; i < table_.columns_size(); ++i) {
      const CsvColumn& source_column = columns_[i];
      v1::Column& output_column = *table_.mutable_columns(i);
      const std::string_view cell = row[source_column.cell];
      if (cell.empty() && !requires_all_cells_) {
        output_column.add_empty_rows(output_column.values_size());
        output_column.add_values(0);
      } else if (source_column.name == "episode"sv) {
        output_column.add_values(GetEpisodeIndex(cell));
      } else if (const auto timestamp =
                     source_column.name == "time"sv ? ParseTimeStamp(cell) : std::nullopt) {
        output_column.add_values(*timestamp);
      } else if (const absl::StatusOr<double> number =
                     number_reader_.ReadNumber(cell, row.GetLineNumber());
                 number.ok()) {
        output_column.add_values(*number * source_column.scale);
      } else {
        return MakeInvalidArgumentError(
            "line {}, column {}: {}{}", row.GetLineNumber(), QuoteText(source_column.header),
            cell.empty() ? "the cell is empty." : GetStatusMessage(number.status()),
            source_column.name == "time" && cell.find_first_of(":/") != std::string_view::npos &&
                    !cell.starts_with('#')
                ? " A date must read as in 2024-05-31 12:00:00.25."
                : "");
      }
    }
    return absl::OkStatus();
  }

  std::span<const CsvColumn> columns_;
  size_t header_cell_count_;
  size_t last_cell_index_;
  bool requires_all_cells_ = false;
  NumberReader number_reader_;
  std::map<std::string, double> episodes_;
  std::vector<std::string> episode_names_;  // By episode index.
  v1::Table table_;
};

}  // namespace

absl::StatusOr<v1::Table> ParseCsv(std::string_view text, const v1::ModelSpec& model) {
  KLPLAN_TRY(text, GetTextContent(text));
  KLPLAN_TRY(CsvHeader header, CsvHeader::FindHeader(text, model));
  std::vector<CsvRows> chunk_readers = header.rows.SplitIntoChunks(kCsvChunkBytes);
  std::vector<TableBuilder> builders(chunk_readers.size(), TableBuilder(header));
  std::vector<absl::Status> statuses(chunk_readers.size());
  std::atomic<size_t> next_chunk_index = 0;
  const auto parse_chunks = [&] {
    for (size_t i = next_chunk_index++; i < chunk_readers.size(); i = next_chunk_index++) {
      TableBuilder local_builder = builders[i];  // A local copy avoids false sharing.
      CsvRows rows = std::move(chunk_readers[i]);
      statuses[i] = local_builder.ReadRows(rows, i == 0);
      builders[i] = std::move(local_builder);
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 <
         std::min<size_t>(std::thread::hardware_concurrency(), chunk_readers.size()))
    workers.push_back(std::async(std::launch::async, parse_chunks));
  parse_chunks();
  for (std::future<void>& worker : workers) worker.get();
  for (const absl::Status& status : statuses) KLPLAN_CHECK(status);
  KLPLAN_TRY(v1::Table table, TableBuilder::MergeChunks(std::move(builders)));
  KLPLAN_CHECK(AnnotateStatus(fmt::format("line {}", header.rows.GetLineNumber()),
                              CheckUnsentCells(header, model, table)));
  return table;
}

absl::StatusOr<std::string> ReadCsvText(const std::string& path) {
  KLPLAN_TRY(std::string bytes, ReadFile(path, kMaxCsvBytes));
  absl::StatusOr<std::string> text = DecompressBytes(std::move(bytes), kMaxCsvBytes);
  KLPLAN_CHECK(AnnotateStatus(FormatSourceName(path), text.status()));
  return text;
}

absl::StatusOr<v1::Table> ReadCsv(const std::string& path, const v1::ModelSpec& model) {
  KLPLAN_TRY(const std::string text, ReadCsvText(path));
  const std::string source = FormatSourceName(path);
  absl::StatusOr<v1::Table> table = ParseCsv(text, model);
  if (!table.ok())
    return MakeInvalidArgumentError("{} {}", source, GetStatusMessage(table.status()));
  table->set_source(source);
  return table;
}

}  // namespace klplan
