#include "core/finite/problem/rows.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "core/finite/integer_name.h"

namespace klplan::finite {
namespace {

constexpr double kMaxStepIndex = 1e6;
constexpr size_t kMaxRowCount = 200'000'000;

// Names that differ only in case are distinct, but may be a typing error.
void ReportCaseCollisions(const v1::Table& table, v1::TableReport& report) {
  absl::flat_hash_map<std::string, const std::string*> capitalised;
  for (const std::string& text : table.texts()) {
    std::string lower = absl::AsciiStrToLower(text);
    if (lower != text) capitalised.emplace(std::move(lower), &text);
  }
  for (const std::string& text : table.texts()) {
    if (capitalised.empty()) return;
    const auto collision = capitalised.find(absl::AsciiStrToLower(text));
    if (collision == capitalised.end() || *collision->second == text) continue;
    report.add_notes(fmt::format("{:?} and {:?} are different names",
                                 collision->second->substr(0, kMaxNameBytes),
                                 text.substr(0, kMaxNameBytes)));
    return;
  }
}

}  // namespace

// A table's cells, by field.
class RowReader::TableView {
 public:
  TableView(const v1::Table& table, const Layout& layout) : table_(table), layout_(layout) {}

  absl::Status MatchColumns() {
    for (const v1::Column& column : table_.columns()) {
      const auto* const found = std::ranges::find(layout_.columns, column.name());
      if (column.name().empty() || found == layout_.columns.end()) {
        std::vector<std::string_view> known_names(layout_.columns.begin(), layout_.columns.end());
        std::erase(known_names, "");
        return MakeInvalidArgumentError("the column {:?} is unknown. The columns here are {}.",
                                        column.name().substr(0, 64), fmt::join(known_names, ", "));
      }
      KLPLAN_CHECK(BindColumn(column, kAllFields[found - layout_.columns.begin()]));
    }
    for (const Field field : kAllFields) {
      if (layout_.IsRequired(field) && !HasField(field)) {
        return MakeInvalidArgumentError("there is no column \"{}\".", layout_[field]);
      }
    }
    return GetRowCount() > 0 ? absl::OkStatus() : MakeInvalidArgumentError("there are no rows.");
  }

  int GetRowCount() const { return table_.columns(0).values_size(); }
  bool HasField(Field field) const { return GetCells(field).column != nullptr; }
  bool HasField(Field field, int row) const {
    return HasField(field) && (GetCells(field).empty.empty() || !GetCells(field).empty[row]);
  }

  absl::StatusOr<double> ReadNumber(Field field, int row, double min_value,
                                    double max_value) const {
    if (!HasField(field, row)) return MakeInvalidArgumentError("{} is empty.", layout_[field]);
    const double number = GetCells(field).column->values(row);
    if (number >= min_value && number <= max_value) return number;
    return MakeInvalidArgumentError("{} is {}, but must be from {} to {}.", layout_[field], number,
                                    min_value, max_value);
  }

  absl::StatusOr<Id> ReadName(Field field, int row, NameIndex& index) {
    KLPLAN_TRY(const double value, ReadNumber(field, row, -kMaxIntegerName, kMaxIntegerName));
    const std::optional<int64_t> number = ParseInteger(value);
    if (!number)
      return MakeInvalidArgumentError("{} is {}. Give whole numbers, or text.", layout_[field],
                                      value);
    Cells& cells = cells_[static_cast<int>(field)];
    if (!cells.column->text()) return index.Add(*number);
    if (*number < 0 || *number >= table_.texts_size()) {
      return MakeInvalidArgumentError("{} is text {}, which the table lacks.", layout_[field],
                                      *number);
    }
    Id& id = cells.ids[*number];
    if (id == kNone) {
      KLPLAN_TRY(id, index.Add(table_.texts(static_cast<int>(*number))));
    }
    return id;
  }

 private:
  struct Cells {
    const v1::Column* column = nullptr;
    std::vector<bool> empty;
    Ids ids;  // By text.
  };

  const Cells& GetCells(Field field) const { return cells_[static_cast<int>(field)]; }

  absl::Status BindColumn(const v1::Column& column, Field field) {
    if (HasField(field))
      return MakeInvalidArgumentError("the column \"{}\" appears twice.", column.name());
    if (column.values_size() != GetRowCount())
      return MakeInvalidArgumentError("the columns differ in length.");
    if (column.text() && !Layout::IsNameField(field)) {
      return MakeInvalidArgumentError("the column \"{}\" must hold numbers.", column.name());
    }
    Cells& cells = cells_[static_cast<int>(field)];
    cells.column = &column;
    cells.ids.assign(column.text() ? table_.texts_size() : 0, kNone);
    cells.empty.resize(column.empty_rows().empty() ? 0 : GetRowCount());
    for (const uint32_t row : column.empty_rows()) {
      if (row >= cells.empty.size())
        return MakeInvalidArgumentError("an empty row is past the table's end.");
      cells.empty[row] = true;
    }
    return absl::OkStatus();
  }

  const v1::Table& table_;
  const Layout& layout_;
  std::array<Cells, kFieldCount> cells_;
};

absl::StatusOr<RowReader> RowReader::Create(const v1::ModelSpec& model, v1::UploadRole role) {
  RowReader reader;
  KLPLAN_TRY(reader.layout_, Layout::Create(model, role));
  reader.role_ = std::max(role, v1::UPLOAD_ROLE_DYNAMICS);
  reader.graph_ = model.has_graph();
  reader.directed_ = !model.has_graph() || model.graph().directed();
  return reader;
}

absl::StatusOr<v1::TableReport> RowReader::Add(const v1::Table& table, Id upload) {
  TableView view(table, layout_);
  KLPLAN_CHECK(view.MatchColumns());
  if (!view.HasField(Field::kState) && view.HasField(Field::kProbability)) {
    return MakeInvalidArgumentError("there is no column \"state\", which an emission model needs.");
  }
  if (view.HasField(Field::kStep) && !view.HasField(Field::kProbability)) {
    return MakeInvalidArgumentError("only rows with a probability can have a step.");
  }
  if (rows_.size() + view.GetRowCount() > kMaxRowCount) {
    return MakeError(absl::StatusCode::kResourceExhausted, "A model holds at most {} rows.",
                     kMaxRowCount);
  }
  if (rows_.empty()) rows_.reserve(view.GetRowCount());
  v1::TableReport report;
  int isolated_node_count = 0;
  for (int i = 0; i < view.GetRowCount(); ++i) {
    Row& row = rows_.emplace_back();
    if (const absl::Status status = ReadRow(view, i, upload, row); !status.ok()) {
      return AnnotateStatus(fmt::format("row {}", i + 1), status);
    }
    isolated_node_count += row.next == kNone ? 1 : 0;
  }
  report.set_source(table.source());
  report.set_rows(view.GetRowCount());
  report.set_rows_used(view.GetRowCount());
  report.set_transitions(view.GetRowCount() - isolated_node_count);
  ReportCaseCollisions(table, report);
  if (isolated_node_count > 0)
    report.add_notes(fmt::format("{} of the rows give a node with no edge", isolated_node_count));
  if (graph_ && !view.HasField(Field::kCost)) {
    report.add_notes("there are no weights, so each edge counts 1");
  } else if (!graph_ && role_ == v1::UPLOAD_ROLE_DYNAMICS) {
    if (!view.HasField(Field::kProbability)) {
      report.add_notes("there are no probabilities, so each row is one observed transition");
    }
    if (!view.HasField(Field::kCost))
      report.add_notes("there are no costs, so the task gives them");
  }
  return report;
}

absl::Status RowReader::ReadRow(TableView& table, int index, Id upload, Row& row) {
  const bool experience = role_ == v1::UPLOAD_ROLE_EXPERIENCE;
  if (table.HasField(Field::kState)) {
    KLPLAN_TRY(row.state, table.ReadName(Field::kState, index, states_));
  } else {
    row.upload = upload;
  }
  if (graph_ && !table.HasField(Field::kNext, index)) return absl::OkStatus();
  KLPLAN_TRY(row.next, table.ReadName(Field::kNext, index,
                                      role_ == v1::UPLOAD_ROLE_OBSERVATIONS ? actions_ : states_));
  if (table.HasField(Field::kAction)) {
    KLPLAN_TRY(row.action, table.ReadName(Field::kAction, index, actions_));
  }
  row.probability = experience ? 0 : 1;
  if (table.HasField(Field::kProbability)) {
    KLPLAN_TRY(row.probability,
               table.ReadNumber(Field::kProbability, index, experience ? 1e-300 : 0, 1 + 1e-9));
    row.upload = upload;
  }
  row.cost = graph_ ? 1 : 0;
  if (table.HasField(Field::kCost)) {
    KLPLAN_TRY(row.cost,
               table.ReadNumber(Field::kCost, index, -kMaxAbsoluteCost, kMaxAbsoluteCost));
    if (graph_ && row.cost < 0) {
      return MakeInvalidArgumentError(
          "the weight is {}, and shortest paths need no weight to be negative.", row.cost);
    }
  }
  if (table.HasField(Field::kStep, index)) {
    KLPLAN_TRY(const double step, table.ReadNumber(Field::kStep, index, 0, kMaxStepIndex));
    if (!ParseInteger(step))
      return MakeInvalidArgumentError("step is {}, but must be a whole number.", step);
    row.step = static_cast<Id>(step);
  }
  return absl::OkStatus();
}

Rows RowReader::Finish() && {
  Ids states;
  Ids action_indices;
  Rows result{std::move(rows_), std::move(states_).Finish(states),
              std::move(actions_).Finish(action_indices), role_ == v1::UPLOAD_ROLE_OBSERVATIONS,
              directed_};
  for (Row& row : result.rows) {
    if (row.state != kNone) row.state = states[row.state];
    if (row.next != kNone) row.next = (result.has_observations ? action_indices : states)[row.next];
    if (!action_indices.empty() && !result.has_observations)
      row.action = action_indices[row.action];
  }
  return result;
}

absl::Status Rows::ReindexStates(const Names& known_names) {
  Ids indices(states.size());
  for (const Id id : Range(states.size())) {
    KLPLAN_TRY(indices[id], known_names.FindState(states[id]));
  }
  for (Row& row : rows) {
    if (row.state != kNone) row.state = indices[row.state];
    if (!has_observations) row.next = indices[row.next];
  }
  states = known_names;
  return absl::OkStatus();
}

}  // namespace klplan::finite
