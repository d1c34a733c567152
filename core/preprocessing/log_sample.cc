#include "core/preprocessing/log_sample.h"

#include <algorithm>

#include "core/base/statistics.h"

namespace klplan {
namespace {

// Returns a matrix column for each present column, with empty cells filled from the nearest
// earlier reading, or else from the first.
Matrix FillForward(const std::vector<NumberColumn>& columns, int row_count) {
  Matrix filled = Matrix::Zero(row_count, std::ranges::count_if(columns, &NumberColumn::present));
  Index index = 0;
  for (const NumberColumn& column : columns) {
    if (!column.present()) continue;
    int source_row = 0;
    while (source_row + 1 < row_count && !column.has(source_row)) ++source_row;
    for (int row = 0; row < row_count; ++row) {
      if (column.has(row)) source_row = row;
      if (column.has(source_row)) filled(row, index) = column[source_row];
    }
    ++index;
  }
  return filled;
}

}  // namespace

LogSample::LogSample(const TableColumns& columns) {
  const NumberColumn& state = *std::ranges::find_if(columns.states, &NumberColumn::present);
  std::vector<std::pair<int, int>> pairs;
  std::vector<double> intervals;
  for (int begin = 0, end = 0; begin < columns.rows; begin = end) {
    end = columns.FindEpisodeEnd(begin);
    for (int row = begin, previous = -1; row < end; ++row) {
      if (!state.has(row) || columns.time.IsMissing(row)) continue;
      if (previous >= 0) {
        pairs.emplace_back(previous, row);
        intervals.push_back(columns.time[row] - columns.time[previous]);
      }
      previous = row;
    }
  }
  if (pairs.empty()) return;
  const double max_interval = 1.5 * ComputeQuantile(AsVector(intervals), 0.5);
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (intervals[i] > max_interval) continue;
    rows.push_back(pairs[i].first);
    next_rows.push_back(pairs[i].second);
  }
  if (rows.empty()) return;
  const Matrix all_states = FillForward(columns.states, columns.rows);
  const Matrix actions = FillForward(columns.actions, columns.rows)(rows, Eigen::all);
  states = all_states(rows, Eigen::all);
  next_states = all_states(next_rows, Eigen::all);
  inputs = Matrix::Ones(states.rows(), states.cols() + actions.cols() + 1);
  for (Index i = 0; i + 1 < inputs.cols(); ++i) {
    const Vector values =
        i < states.cols() ? Vector(states.col(i)) : actions.col(i - states.cols());
    inputs.col(i) = (values.array() - values.mean()).matrix().normalized();
  }
}

Vector LogSample::GatherValues(const NumberColumn& column, const std::vector<int>& rows) {
  Vector values(std::ssize(rows));
  std::ranges::transform(rows, values.begin(),
                         [&](int row) { return column.has(row) ? column[row] : NAN; });
  return values;
}

// Modified ComputeGramMatrix-Schmidt, which skips linearly dependent inputs.
Matrix ComputeResiduals(const Matrix& inputs, const Matrix& targets) {
  constexpr double kRankTolerance = 1e-10;
  Matrix columns(inputs.rows(), inputs.cols() + targets.cols());
  columns << inputs, targets;
  for (Index i = 0; i < inputs.cols(); ++i) {
    if (columns.col(i).norm() <= kRankTolerance * inputs.col(i).norm()) continue;
    const Vector direction = columns.col(i).normalized();
    for (Index j = i + 1; j < columns.cols(); ++j) {
      columns.col(j) -= direction.dot(columns.col(j)) * direction;
    }
  }
  return columns.rightCols(targets.cols());
}

double ComputeDeviation(const Vector& values) {
  return std::sqrt((values.array() - values.mean()).square().mean());
}

}  // namespace klplan
