#include "client/files/csv_rows.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

namespace klplan {
namespace {

// Spreadsheet error values such as "#DIV/0!" are not comments.
bool IsComment(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  constexpr std::array<std::string_view, 7> kErrors = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                                       "#NUM!",   "#REF!", "#VALUE!"};
  return text.starts_with('#') && std::ranges::none_of(kErrors, [&](std::string_view error) {
           return text.starts_with(error);
         });
}

}  // namespace

CsvRows::CsvRows(std::string_view text, char separator)
    : remaining_text_(text), separator_(separator), parser_(new csv_parser, [](csv_parser* parser) {
        csv_free(parser);
        delete parser;
      }) {
  csv_init(parser_.get(), CSV_REPALL_NL);
  csv_set_delim(parser_.get(), separator);
}

std::vector<CsvRows> CsvRows::SplitIntoChunks(size_t chunk_bytes) const {
  const bool has_quotes = remaining_text_.contains('"');
  std::vector<CsvRows> chunks;
  CsvRows rest = GetRemainingRows();
  rest.next_line_ = next_line_;
  do {
    const std::string_view text = rest.remaining_text_;
    const int first_line = rest.next_line_;
    while (!rest.remaining_text_.empty() &&
           (has_quotes || text.size() - rest.remaining_text_.size() < chunk_bytes))
      rest.ConsumeLine();
    chunks.emplace_back(text.substr(0, text.size() - rest.remaining_text_.size()), separator_)
        .next_line_ = first_line;
  } while (!rest.remaining_text_.empty());
  return chunks;
}

std::vector<std::string_view> CsvRows::FindComments() const {
  std::vector<std::string_view> comments;
  CsvRows rest = GetRemainingRows();
  for (const size_t last_hash = remaining_text_.contains('#') ? remaining_text_.rfind('#') + 1 : 0;
       remaining_text_.size() - rest.remaining_text_.size() < last_hash;) {
    if (const std::string_view line = rest.ConsumeLine(); IsComment(line)) comments.push_back(line);
  }
  return comments;
}

std::string_view CsvRows::ConsumeLine() {
  // The position is cached: searching on each line is quadratic in text without line feeds.
  if (next_line_feed_ == nullptr || next_line_feed_ < remaining_text_.data())
    next_line_feed_ =
        remaining_text_.data() + std::min(remaining_text_.find('\n'), remaining_text_.size());
  std::string_view line = remaining_text_.substr(0, next_line_feed_ - remaining_text_.data());
  line = line.substr(0, line.find('\r'));
  remaining_text_.remove_prefix(line.size());
  remaining_text_.remove_prefix(
      remaining_text_.starts_with("\r\n") ? 2 : std::min<size_t>(1, remaining_text_.size()));
  ++next_line_;
  return line;
}

void CsvRows::AddCell(absl::string_view cell) {
  cells_.append(cell.data(), cell.size());
  cell_end_offsets_.push_back(cells_.size());
}

void CsvRows::SplitLine(std::string_view line) {
  if (separator_ == ' ') {
    for (const absl::string_view cell : absl::StrSplit(absl::string_view(line.data(), line.size()),
                                                       absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
      AddCell(cell);
    }
    return;
  }
  if (!has_unclosed_quote_ && !line.contains('"')) {  // Faster than libcsv.
    for (const absl::string_view cell :
         absl::StrSplit(absl::string_view(line.data(), line.size()), separator_)) {
      AddCell(absl::StripAsciiWhitespace(cell));
    }
    return;
  }
  const auto on_cell = [](void* data, size_t size, void* self) {
    static_cast<CsvRows*>(self)->AddCell({static_cast<const char*>(data), size});
  };
  const auto on_row = [](int /*ending*/, void* self) {
    static_cast<CsvRows*>(self)->has_unclosed_quote_ = false;
  };
  has_unclosed_quote_ = true;
  csv_parse(parser_.get(), line.data(), line.size(), on_cell, on_row, this);
  csv_parse(parser_.get(), "\n", 1, on_cell, on_row, this);
}

bool CsvRows::ReadNextRow(bool include_comments) {
  while (!remaining_text_.empty()) {
    line_ = next_line_;
    std::string_view line = ConsumeLine();
    if (IsComment(line) &&
        !std::ranges::binary_search(hash_rows_, line.data(), {},
                                    [](std::string_view row) { return row.data(); })) {
      if (!include_comments) continue;
      line.remove_prefix(line.find('#') + 1);
    }
    cells_.clear();
    cell_end_offsets_.clear();
    SplitLine(line);
    while (has_unclosed_quote_ && !remaining_text_.empty()) SplitLine(ConsumeLine());
    if (!cells_.empty() && !has_unclosed_quote_) return true;
  }
  return false;
}

}  // namespace klplan
