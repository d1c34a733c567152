#include "core/preprocessing/successor_detection.h"

#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace klplan {
namespace {

// How a column relates to one state.
struct SuccessorEvidence {
  bool is_successor = false;
  // Whether reading the next row as the successor is demonstrably wrong.
  bool contradicts_log = false;
  double distance = 0;  // From the state, to choose among several columns.
};

// `values` is a successor if it equals the next row's state, except at resets; or if the state and
// the action predict it, while the next row is no better than a reset.
SuccessorEvidence TestSuccessor(const LogSample& sample, Index state_index, const Vector& values) {
  const Vector state = sample.states.col(state_index);
  const Vector next_state = sample.next_states.col(state_index);
  const double deviation = ComputeDeviation(state);
  const double deviation_ratio = ComputeDeviation(values) / deviation;
  if (!(deviation_ratio > 0.5 && deviation_ratio < 2) ||
      std::abs(values.mean() - state.mean()) > deviation) {
    return {};
  }
  const Eigen::ArrayXd mismatch = (values - next_state).array().abs() / deviation;
  const Eigen::ArrayXd change = (next_state - state).array().abs() / deviation;
  Index change_count = 0;
  Index match_count = 0;
  for (Index i = 1; i < values.size(); ++i) {
    if (change[i] == 0) continue;
    ++change_count;
    // A set point that the state has reached is equal too, but constant.
    if (mismatch[i] < 1e-3 * change[i] && values[i] != values[i - 1]) ++match_count;
  }
  if (match_count >= 10 && 3 * match_count > change_count) {
    return {.is_successor = true, .contradicts_log = mismatch.maxCoeff() > 0.01};
  }

  Matrix state_only = Matrix::Ones(state.size(), 2);
  state_only.col(0) = state.array() - state.mean();
  const auto compute_error = [&](const Matrix& inputs, const Vector& target) {
    return ComputeDeviation(ComputeResiduals(inputs, target)) / deviation;
  };
  const double error = compute_error(sample.inputs, values);
  const double state_only_error = compute_error(state_only, values);
  const double next_row_error = compute_error(sample.inputs, next_state);
  // A filtered copy of a noisy state at rest is predicted too, but by that state alone.
  const bool has_dynamics = state_only_error > 1e-6 && error < 0.9 * state_only_error;
  const bool is_shuffled = next_row_error > 0.7 && error < 0.8 * next_row_error;
  // On a grid the state is constant from row to row, though its successor shows that it moves.
  const bool is_grid = 2 * change_count < values.size() && error < 0.1 * state_only_error;
  return {
      .is_successor = state_only_error < 0.95 * deviation_ratio && error < 0.8 * deviation_ratio,
      .contradicts_log = has_dynamics && (is_shuffled || is_grid),
      .distance = state_only_error};
}

}  // namespace

absl::Status CheckUnusedSuccessors(const v1::ModelSpec& spec, const TableColumns& columns,
                                   const LogSample& sample, const v1::Table& unused) {
  if (sample.inputs.rows() < 5 * sample.inputs.cols()) return absl::OkStatus();
  std::vector<std::string> headers;
  std::vector<std::string> expected_headers;
  bool contradicts_log = false;
  Index state_index = 0;
  for (int i = 0; i < spec.state_size(); ++i) {
    if (!columns.states[i].present()) continue;
    const v1::StateSpec& state = spec.state(i);
    SuccessorEvidence best;
    std::string best_header;
    for (const v1::Column& column : unused.columns()) {
      const Vector values = LogSample::GatherValues(NumberColumn(column), sample.rows);
      if (!values.allFinite()) continue;
      // Clients scale only the columns that they use.
      for (const double scale : std::set{1.0, state.has_scale() ? state.scale() : 1.0}) {
        const SuccessorEvidence evidence = TestSuccessor(sample, state_index, scale * values);
        if (!evidence.is_successor || (best.is_successor && evidence.distance >= best.distance)) {
          continue;
        }
        best = evidence;
        best_header = fmt::format("{:?}", column.name().substr(0, 120));
      }
    }
    ++state_index;
    if (!best.is_successor) continue;
    contradicts_log = contradicts_log || best.contradicts_log;
    headers.push_back(best_header);
    expected_headers.push_back(fmt::format("\"next_{}\"", state.name()));
  }
  if (!contradicts_log || 2 * std::ssize(headers) < state_index) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "the unused columns {} look like successor states, and the rows are not one trajectory. If "
      "each row is a transition, rename them to {}. Otherwise remove them.",
      fmt::join(headers, ", "), fmt::join(expected_headers, ", "));
}

}  // namespace klplan
