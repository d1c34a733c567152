// A table's columns, grouped by their role in the model.
#pragma once

#include <vector>

#include "core/space/spaces.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// A column that may be absent, and may have empty cells.
class NumberColumn {
 public:
  NumberColumn() = default;
  explicit NumberColumn(const v1::Column& column) : column_(&column), empty_(column.values_size()) {
    for (const uint32_t row : column.empty_rows()) empty_[row] = true;
  }

  bool present() const { return column_ != nullptr; }
  bool has(int row) const { return present() && !empty_[row]; }
  bool IsMissing(int row) const { return present() && empty_[row]; }
  double operator[](int row) const { return present() ? column_->values(row) : 0; }

 private:
  const v1::Column* column_ = nullptr;
  std::vector<bool> empty_;
};

struct TableColumns {
  // Rejects a table that lacks a column, or holds a number that is not finite. The table must
  // outlive the result.
  static absl::StatusOr<TableColumns> Create(const Spaces& spaces, const v1::Table& table);

  // The row after the last of the episode that `begin` is in. An empty cell continues an episode.
  int FindEpisodeEnd(int begin) const;

  int rows = 0;
  std::vector<NumberColumn> states;  // A state that is derived has none.
  std::vector<NumberColumn> actions;
  std::vector<NumberColumn> successors;  // Empty in a log.
  NumberColumn time;
  NumberColumn episode;
};

// Rejects columns of unequal length.
absl::Status CheckShape(const v1::Table& table);

}  // namespace klplan
