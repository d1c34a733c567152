// Writes a table whose columns may hold names.
#pragma once

#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Returns INVALID_ARGUMENT if `name` is too long, has a control character, or is not UTF-8.
absl::Status CheckName(std::string_view name);

// A name column is encoded as numbers while all its names are integers.
class NameTable {
 public:
  // Returns the column's index.
  int AddColumn(std::string_view name);

  void AddNumber(int column, double number) { table_.mutable_columns(column)->add_values(number); }
  void AddEmptyCell(int column);
  absl::Status AddName(int column, std::string_view name);

  // Returns the index of `text` in the table's texts, for AddNumber on a text column.
  absl::StatusOr<int> Intern(std::string_view text);
  void MarkText(int column);

  v1::Table Finish() && { return std::move(table_); }

 private:
  v1::Table table_;
  absl::flat_hash_map<std::string, int> text_indices_;
};

}  // namespace klplan
