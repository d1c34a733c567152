// A finite model's uploaded tables, validated and with names converted to IDs.
#pragma once

#include "core/finite/layout.h"
#include "core/finite/problem/names.h"

namespace klplan::finite {

inline constexpr double kMaxAbsoluteCost = 1e200;

struct Row {
  Id state = kNone;  // kNone in a sequence of observations.
  Id action = 0;
  Id next = kNone;  // Or an observation. kNone for a graph's isolated node.
  Id step = kNone;  // kNone for every step.
  // The upload's number where probabilities are given, and 0 for an observed transition.
  Id upload = 0;
  double probability = 1;  // In experience, the behaviour's, or 0 where that was passive.
  double cost = 0;
};

// The rows of one role.
struct Rows {
  // Reindexes the states by `known_names`. Returns INVALID_ARGUMENT for a state that is not in it.
  absl::Status ReindexStates(const Names& known_names);

  std::vector<Row> rows;
  Names states;
  Names actions;                  // Or observations.
  bool has_observations = false;  // Whether `next` is one of those.
  bool directed = true;           // Applies to graphs only.
};

class RowReader {
 public:
  static absl::StatusOr<RowReader> Create(const v1::ModelSpec& model, v1::UploadRole role);

  // Returns INVALID_ARGUMENT with the first invalid row. `upload` must be positive and
  // non-decreasing.
  absl::StatusOr<v1::TableReport> Add(const v1::Table& table, Id upload);

  Rows Finish() &&;

 private:
  class TableView;
  absl::Status ReadRow(TableView& table, int index, Id upload, Row& row);

  Layout layout_;
  v1::UploadRole role_ = v1::UPLOAD_ROLE_DYNAMICS;
  bool graph_ = false;
  bool directed_ = true;
  NameIndex states_;
  NameIndex actions_;
  std::vector<Row> rows_;
};

}  // namespace klplan::finite
