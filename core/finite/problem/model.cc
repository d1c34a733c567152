#include "core/finite/problem/model.h"

#include <algorithm>
#include <numeric>
#include <span>

#include <fmt/format.h>

namespace klplan::finite {
namespace {

using RowSpan = std::span<const Row>;

// Splits off the leading rows that agree in `key`.
template <typename Key>
RowSpan TakeLeadingGroup(RowSpan& rows, Key key) {
  const auto differs = [&](const Row& row) { return row.*key != rows.front().*key; };
  const RowSpan leading_group(rows.begin(), std::ranges::find_if(rows, differs));
  rows = rows.subspan(leading_group.size());
  return leading_group;
}

// Counting sort by state, then a comparison sort within each state, for near-linear time.
void SortRows(std::vector<Row>& rows, Id states) {
  const auto key = [](const Row& row) {
    return std::tuple(row.step, row.action, ~row.upload, row.next);
  };
  if (!std::ranges::is_sorted(rows, {}, &Row::state)) {
    std::vector<size_t> indices(states + 1);
    for (const Row& row : rows) ++indices[row.state + 1];
    std::partial_sum(indices.begin(), indices.end(), indices.begin());
    std::vector<Row> sorted(rows.size());
    for (const Row& row : rows) sorted[indices[row.state]++] = row;
    rows = std::move(sorted);
  }
  for (RowSpan remaining_rows = rows; !remaining_rows.empty();) {
    const auto begin = rows.end() - std::ssize(remaining_rows);
    std::ranges::sort(begin, begin + std::ssize(TakeLeadingGroup(remaining_rows, &Row::state)), {},
                      key);
  }
}

TransitionModel BuildRandomWalk(const std::vector<Row>& rows, Id nodes, bool directed) {
  const auto for_each_edge = [&](const auto& visit) {
    for (const Row& row : rows) {
      if (row.next == kNone || row.next == row.state) continue;
      visit(row.state, row.next, row.cost);
      if (!directed) visit(row.next, row.state, row.cost);
    }
  };
  TransitionModel dynamics;
  SparseMatrix& edges = dynamics.transition_matrix;
  edges.starts.assign(nodes + 2, 0);
  for_each_edge([&](Id from, Id /*to*/, double /*weight*/) { ++edges.starts[from + 2]; });
  std::partial_sum(edges.starts.begin(), edges.starts.end(), edges.starts.begin());
  edges.columns.resize(edges.starts.back());
  dynamics.costs.resize(edges.GetEntryCount());
  for_each_edge([&](Id from, Id to, double weight) {
    const Id edge = edges.starts[from + 1]++;
    edges.columns[edge] = to;
    dynamics.costs[edge] = weight;
  });
  edges.starts.pop_back();
  edges.weights.reserve(edges.GetEntryCount());
  for (const Id node : Range(nodes)) {
    const size_t degree = edges.GetRowEntries(node).size();
    edges.weights.insert(edges.weights.end(), degree, 1 / static_cast<double>(degree));
  }
  return dynamics;
}

class TransitionModelBuilder {
 public:
  TransitionModelBuilder(const Model& model, TransitionModel& dynamics)
      : model_(model), dynamics_(dynamics) {
    if (model.kind == Kind::kMdp) dynamics.state_action_starts = {0};
  }

  // `rows` must belong to the next state and to one step.
  absl::Status AddState(RowSpan rows) {
    while (!rows.empty()) {
      RowSpan group = TakeLeadingGroup(rows, &Row::action);
      KLPLAN_CHECK(AddGroup(TakeLeadingGroup(group, &Row::upload)));
    }
    dynamics_.HasActions() ? dynamics_.state_action_starts.push_back(dynamics_.actions.size())
                           : dynamics_.transition_matrix.EndRow();
    return absl::OkStatus();
  }

 private:
  struct GroupStatistics {
    // The mean is taken about the first cost, so that equal costs come out exactly.
    explicit GroupStatistics(RowSpan rows) {
      for (const Row& row : rows) {
        total += row.probability;
        cost += row.probability * (row.cost - rows.front().cost);
      }
      cost = cost / total + rows.front().cost;
    }

    double total = 0;
    double cost = 0;
  };

  absl::Status AddGroup(RowSpan rows) {
    const Row& first = rows.front();
    const GroupStatistics group(rows);
    if (first.upload != 0 && std::abs(group.total - 1) > kSumTolerance) {
      return MakeInvalidArgumentError(
          "The probabilities of state {}{}{} sum to {:.6g}, not 1. Give all of its rows in one "
          "upload.",
          model_.states->GetQuotedName(first.state),
          dynamics_.HasActions() ? " under action " + model_.actions->GetQuotedName(first.action)
                                 : "",
          first.step != kNone ? fmt::format(" at step {}", first.step) : "", group.total);
    }
    while (!rows.empty()) {
      const Id next = rows.front().next;
      const GroupStatistics entry(TakeLeadingGroup(rows, &Row::next));
      if (entry.total == 0) continue;
      dynamics_.transition_matrix.Add(next, entry.total / group.total);
      if (!dynamics_.HasActions()) dynamics_.costs.push_back(entry.cost);
    }
    if (dynamics_.HasActions()) {
      dynamics_.transition_matrix.EndRow();
      dynamics_.actions.push_back(first.action);
      dynamics_.costs.push_back(group.cost);
    }
    return absl::OkStatus();
  }

  const Model& model_;
  TransitionModel& dynamics_;
};

absl::StatusOr<std::shared_ptr<const TransitionModel>> BuildTransitionModel(
    const Model& model, const std::vector<RowSpan>& rows_by_state, Id step) {
  auto dynamics = std::make_shared<TransitionModel>();
  TransitionModelBuilder builder(model, *dynamics);
  for (const RowSpan rows : rows_by_state) {
    RowSpan matching_rows = std::ranges::equal_range(rows, step, {}, &Row::step);
    if (matching_rows.empty())
      matching_rows = std::ranges::equal_range(rows, kNone, {}, &Row::step);
    KLPLAN_CHECK(builder.AddState(matching_rows));
  }
  return dynamics;
}

}  // namespace

Kind GetModelKind(const v1::ModelSpec& spec) {
  if (spec.has_graph()) return Kind::kGraph;
  return spec.has_chain() ? Kind::kChain : Kind::kMdp;
}

absl::StatusOr<Model> Model::Create(Kind kind, Rows rows, double max_memory_bytes) {
  Model model;
  model.kind = kind;
  model.states = std::make_shared<Names>(std::move(rows.states));
  model.actions = std::make_shared<Names>(std::move(rows.actions));
  model.rows = rows.rows.size();
  const Id states = model.states->size();
  if (model.kind == Kind::kGraph) {
    model.dynamics =
        std::make_shared<TransitionModel>(BuildRandomWalk(rows.rows, states, rows.directed));
    return model;
  }
  std::erase_if(rows.rows, [](const Row& row) { return row.state == kNone; });
  for (const Row& row : rows.rows) {
    model.sampled = model.sampled || row.upload == 0;
    if (row.step != kNone) model.dynamics_by_step[row.step];
  }
  SortRows(rows.rows, states);
  std::vector<RowSpan> rows_by_state(states);
  for (RowSpan remaining_rows = rows.rows; !remaining_rows.empty();) {
    const RowSpan matching_rows = TakeLeadingGroup(remaining_rows, &Row::state);
    rows_by_state[matching_rows.front().state] = matching_rows;
  }
  KLPLAN_TRY(model.dynamics, BuildTransitionModel(model, rows_by_state, kNone));
  const auto bytes =
      static_cast<double>(model.dynamics->GetMemoryBytes() * model.dynamics_by_step.size());
  if (bytes > max_memory_bytes)
    return MakeMemoryLimitError("The dynamics of all the steps", bytes, max_memory_bytes);
  for (auto& [step, dynamics] : model.dynamics_by_step) {
    KLPLAN_TRY(dynamics, BuildTransitionModel(model, rows_by_state, step));
  }
  return model;
}

size_t Model::GetMemoryBytes() const {
  size_t sum = states->GetMemoryBytes() + actions->GetMemoryBytes() + dynamics->GetMemoryBytes();
  for (const auto& [step, step_dynamics] : dynamics_by_step) sum += step_dynamics->GetMemoryBytes();
  return sum;
}

absl::Status CheckSpec(const v1::ModelSpec& spec) {
  std::vector<const google::protobuf::FieldDescriptor*> set_fields;
  v1::ModelSpec::GetReflection()->ListFields(spec, &set_fields);
  for (const auto* field : set_fields) {
    if (field->real_containing_oneof() != nullptr) continue;
    return MakeInvalidArgumentError(
        "A finite model takes no `{}`: its uploads name its states and actions.", field->name());
  }
  return absl::OkStatus();
}

absl::Status MakeMemoryLimitError(const char* description, double bytes, double max_memory_bytes) {
  constexpr double kMebibyte = 1 << 20U;
  return MakeError(absl::StatusCode::kResourceExhausted,
                   "{} would take {:.0f} MiB, and the limit is {:.0f}. Use fewer steps or states.",
                   description, std::ceil(bytes / kMebibyte), max_memory_bytes / kMebibyte);
}

}  // namespace klplan::finite
