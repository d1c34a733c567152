// Splits CSV text into rows of cells.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/string_view.h>
#include <csv.h>

namespace klplan {

// A separator of ' ' matches any run of spaces and tabs.
class CsvRows {
 public:
  // The text must outlive this object.
  CsvRows(std::string_view text, char separator);

  // Advances to the next non-empty row. Skips lines that start with '#' unless `include_comments`.
  bool ReadNextRow(bool include_comments = false);

  // A reader of the rows after this one.
  CsvRows GetRemainingRows() const { return {remaining_text_, separator_}; }

  // A reader of other text with the same separator.
  CsvRows CreateReaderFor(std::string_view text) const { return {text, separator_}; }

  // The comment lines after this row.
  std::vector<std::string_view> FindComments() const;
  // Reads these comment lines as rows, with their '#'. They are views of the text, in order.
  void SetHashRows(std::vector<std::string_view> lines) { hash_rows_ = std::move(lines); }

  // Splits the remaining rows into readers of about `chunk_bytes` each. A quoted cell can contain a
  // newline, so text with quotes is one chunk.
  std::vector<CsvRows> SplitIntoChunks(size_t chunk_bytes) const;

  size_t size() const { return cell_end_offsets_.size(); }
  std::string_view operator[](size_t cell) const {
    const size_t begin = cell == 0 ? 0 : cell_end_offsets_[cell - 1];
    return std::string_view(cells_).substr(begin, cell_end_offsets_[cell] - begin);
  }
  int GetLineNumber() const { return line_; }
  // Whether the text ended inside quotes.
  bool HasUnclosedQuote() const { return has_unclosed_quote_; }

 private:
  std::string_view ConsumeLine();
  void SplitLine(std::string_view line);
  void AddCell(absl::string_view cell);

  std::string_view remaining_text_;
  const char* next_line_feed_ = nullptr;  // In the remaining text, or its end.
  char separator_;
  int next_line_ = 1;
  int line_ = 0;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  std::string cells_;
  std::vector<size_t> cell_end_offsets_;
  bool has_unclosed_quote_ = false;
  std::vector<std::string_view> hash_rows_;
};

}  // namespace klplan
