#include "core/preprocessing/time_detection.h"

#include <algorithm>
#include <array>

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/data/signal_statistics.h"
#include "core/preprocessing/units.h"

namespace klplan {
namespace {

constexpr Index kMinIncrementCount = 8;
// Clock drift and jitter stay below this relative error, and it does not harm the fit.
constexpr double kPeriodTolerance = 0.03;

// A column that increases from row to row, apart from resets.
struct IncreasingColumn {
  double mean_increment = 0;
  bool is_counter = false;  // Integers whose median increment is 1.
  bool is_steady = false;
  bool has_breaks = false;  // Resets or gaps.
};

// Whether three quarters of `values` are within the share `tolerance` of their positive median.
bool IsConcentrated(const Vector& values, double tolerance) {
  const double median = ComputeQuantile(values, 0.5);
  return median > 0 &&
         4 * ((values.array() - median).abs() < tolerance * median).count() >= 3 * values.size();
}

std::optional<IncreasingColumn> DescribeIncrements(const Vector& increments) {
  std::vector<double> non_negative;
  std::vector<double> positive;
  for (const double increment : increments) {
    if (increment >= 0) non_negative.push_back(increment);
    if (increment > 0) positive.push_back(increment);
  }
  // Resets occur in at most one row of 5, and a coarse clock ticks in at least one of 20.
  if (std::ssize(positive) < std::max(kMinIncrementCount, increments.size() / 20) ||
      5 * std::ssize(non_negative) < 4 * increments.size()) {
    return std::nullopt;
  }
  const Vector steps = AsVector(non_negative);
  // Sums over blocks average out jitter and the rounding of a coarse clock, but a loaded
  // control loop also drifts.
  const Index block_size = std::min<Index>(50, steps.size() / kMinIncrementCount);
  const Index block_count = steps.size() / block_size;
  const Vector block_sums =
      Eigen::Map<const Matrix>(steps.data(), block_size, block_count).colwise().sum().transpose();
  const double median = ComputeQuantile(AsVector(positive), 0.5);
  return IncreasingColumn{
      .mean_increment = steps.mean(),
      .is_counter = median == 1 && (steps.array() == steps.array().round()).all(),
      .is_steady = IsConcentrated(steps, 0.05) || IsConcentrated(block_sums, 0.1),
      .has_breaks = (increments.array() < 0).any() || steps.maxCoeff() > 4.5 * median};
}

bool IsSamePeriod(double period, double expected) {
  return std::abs(period / expected - 1) < kPeriodTolerance;
}

// The seconds between rows that each pair of a position and its velocity implies.
std::vector<double> EstimateRowPeriods(const TableColumns& columns) {
  std::vector<double> periods;
  for (int i = 0; i < std::ssize(columns.states); ++i) {
    if (!columns.states[i].present()) continue;
    if (const auto link = SignalStatistics(columns, i, 1).FindBestDerivativeFit())
      periods.push_back(link->factor);
  }
  return periods;
}

// A clock at 1 Hz or 1 kHz has the increments of a counter. Returns its seconds per unit if a Unix
// epoch, a velocity or a unit in the header shows that it is a clock.
std::optional<double> FindCounterUnit(const v1::Column& column, double mean_increment,
                                      const std::vector<double>& row_periods) {
  for (const double unit : {1.0, 1e-3}) {
    const double seconds = column.values(0) * unit;
    if ((seconds > 1e9 && seconds < 4e9) || std::ranges::any_of(row_periods, [&](double period) {
          return IsSamePeriod(period, mean_increment * unit);
        })) {
      return unit;
    }
  }
  for (const absl::string_view word : absl::StrSplit(column.name(), absl::ByAnyChar("_ .[]()/"))) {
    const std::optional<Unit> unit = ParseUnit(std::string(word));
    if (unit && unit->quantity == Quantity::kTime && unit->factor <= 1) return unit->factor;
  }
  return std::nullopt;
}

// Whether some state's change is proportional to `increments`, as it is to a variable time step,
// and is not to a cumulative cost.
bool ScalesStateChanges(const LogSample& sample, const Vector& increments) {
  if (!increments.allFinite() || increments.size() < 4 * sample.inputs.cols()) return false;
  const Matrix changes = sample.next_states - sample.states;
  const Matrix fixed_residuals = ComputeResiduals(sample.inputs, changes);
  const Matrix scaled_residuals =
      ComputeResiduals(increments.asDiagonal() * sample.inputs, changes);
  // An odometer scales a position's change too, but not every state's.
  bool improves = false;
  for (Index i = 0; i < changes.cols(); ++i) {
    const double fixed_error = ComputeRobustDeviation(fixed_residuals.col(i));
    const double scaled_error = ComputeRobustDeviation(scaled_residuals.col(i));
    if (scaled_error > 1.2 * fixed_error) return false;
    improves = improves || scaled_error < 0.7 * fixed_error;
  }
  return improves;
}

}  // namespace

bool IsClock(ConstDoubleSpan values) {
  const Index count = std::ssize(values) - 1;
  if (count < 1) return false;
  const auto column =
      DescribeIncrements(AsVector(values).tail(count) - AsVector(values).head(count));
  return column && column->is_steady && !column->is_counter;
}

absl::Status CheckUnusedTime(const TableColumns& columns, const LogSample& sample,
                             const v1::Table& unused, double dt) {
  const std::vector<double> row_periods = EstimateRowPeriods(columns);
  const auto equals_dt = [&](double period) { return IsSamePeriod(period, dt); };
  absl::Status status;
  for (const v1::Column& column : unused.columns()) {
    const NumberColumn cells(column);
    const Vector increments = LogSample::GatherValues(cells, sample.next_rows) -
                              LogSample::GatherValues(cells, sample.rows);
    const std::optional<IncreasingColumn> candidate = DescribeIncrements(increments);
    if (!candidate) continue;
    const double increment = candidate->mean_increment;
    std::vector<double> periods = {increment, 1e-3 * increment, 1e-6 * increment, 1e-9 * increment};
    if (candidate->is_counter) {
      const std::optional<double> unit = FindCounterUnit(column, increment, row_periods);
      if (!unit || equals_dt(*unit)) continue;
    } else if (!candidate->is_steady) {
      const bool matches_velocity =
          std::ranges::find_first_of(periods, row_periods, [&](double period, double row_period) {
            return IsApproximately(period, row_period) && !IsApproximately(row_period, dt);
          }) != periods.end();
      if (!matches_velocity && !ScalesStateChanges(sample, increments)) continue;
    } else if (!candidate->has_breaks) {
      if (std::ranges::any_of(periods, equals_dt)) return absl::OkStatus();
      if (std::ranges::any_of(row_periods, equals_dt)) continue;
    }
    status.Update(MakeInvalidArgumentError(
        "the unused column {0:?} increases like a time stamp, by {1:.4g} a row on average, but "
        "rows without a time are read as dt ({2} s) apart. Add `time: {{column: {0:?}, scale: "
        "SECONDS_PER_UNIT}}` to the model. If the rows are dt apart, add `time: {{column: {3}}}`.",
        column.name().substr(0, 120), increment, dt, kNoTimeColumn));
  }
  return status;
}

}  // namespace klplan
