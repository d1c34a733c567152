#include "core/preprocessing/repeated_readings.h"

#include <algorithm>

#include "core/base/statistics.h"
#include "core/preprocessing/log_sample.h"

namespace klplan {
namespace {

// Consecutive equal readings, followed by a different one in the same episode.
struct ReadingRun {
  int begin_row = 0;
  int end_row = 0;
  int length = 1;  // In readings with distinct times.
  double duration = 0;
  double value = 0;
  double jump = 0;  // The magnitude of the change that ends it.
};

// Most logs have too few repeats to need the runs.
bool HasFrequentRepeats(const NumberColumn& values, int row_count) {
  int repeat_count = 0;
  int change_count = 0;
  for (int row = 0, previous = -1; row < row_count; ++row) {
    if (!values.has(row)) continue;
    if (previous >= 0) ++(values[row] == values[previous] ? repeat_count : change_count);
    previous = row;
  }
  return repeat_count > change_count / 10;
}

std::vector<ReadingRun> FindRuns(const Spaces& spaces, const TableColumns& columns, int state) {
  const NumberColumn& values = columns.states[state];
  const auto get_time = [&](int row) {
    return columns.time.present() ? columns.time[row] : row * spaces.dt;
  };
  std::vector<ReadingRun> runs;
  for (int begin = 0, end = 0; begin < columns.rows; begin = end) {
    end = columns.FindEpisodeEnd(begin);
    ReadingRun run;
    for (int row = begin, previous = -1; row < end; ++row) {
      if (!values.has(row)) continue;
      if (previous >= 0 && values[row] == run.value) {
        if (get_time(row) > get_time(previous)) ++run.length;
      } else {
        run.end_row = row;
        run.duration = get_time(row) - get_time(run.begin_row);
        run.jump = std::abs(spaces.state.axes[state].ComputeDifference(run.value, values[row]));
        if (previous >= 0) runs.push_back(run);
        run = {.begin_row = row, .value = values[row]};
      }
      previous = row;
    }
  }
  return runs;
}

bool IsSampleAndHold(const std::vector<ReadingRun>& runs) {
  constexpr size_t kMinRunCount = 30;  // For stable quantiles.
  std::vector<double> values;
  std::vector<double> lengths;
  std::vector<double> jumps;
  std::vector<double> jumps_after_repeat;
  std::vector<double> jumps_after_single;
  size_t long_run_count = 0;
  for (const ReadingRun& run : runs) {
    values.push_back(run.value);
    lengths.push_back(run.length);
    jumps.push_back(run.jump);
    (run.length > 1 ? jumps_after_repeat : jumps_after_single).push_back(run.jump);
    if (run.length > 2) ++long_run_count;
  }
  const size_t repeat_count = jumps_after_repeat.size();
  if (repeat_count < std::max(kMinRunCount, runs.size() / 5)) return false;
  const double jump = ComputeQuantile(AsVector(jumps_after_repeat), 0.5);

  // A quantised sensor leaves a value by one quantum, so its jumps are equal. After a nonlinear
  // calibration they are only similar, but its run lengths vary with the speed.
  const Index equal_count =
      ((AsVector(jumps_after_repeat).array() - jump).abs() < 0.005 * jump).count();
  const bool has_regular_lengths =
      ComputeQuantile(AsVector(lengths), 0.95) - ComputeQuantile(AsVector(lengths), 0.05) <= 1;
  if (4 * equal_count > std::ssize(jumps_after_repeat) ||
      (!has_regular_lengths && jump < 3 * ComputeQuantile(AsVector(jumps), 0.05))) {
    return false;
  }
  // Successive set points are unrelated, whereas readings of a trajectory are close.
  if (jump > 0.6 * ComputeDeviation(AsVector(values))) return false;

  // A state that really stops does so irregularly, and does not catch up afterwards.
  const bool always_repeats = 4 * repeat_count >= 3 * runs.size();
  const bool repeats_exactly_once = 50 * long_run_count < repeat_count;
  return always_repeats || repeats_exactly_once ||
         jump > 1.5 * ComputeQuantile(AsVector(jumps_after_single), 0.5);
}

// The mean duration, without gaps and periods of rest.
double EstimateSensorPeriod(const std::vector<ReadingRun>& runs) {
  Vector durations(std::ssize(runs));
  std::ranges::transform(runs, durations.begin(), &ReadingRun::duration);
  const double max_duration = 3 * ComputeQuantile(durations, 0.5);
  return (durations.array() <= max_duration).select(durations, 0).sum() /
         static_cast<double>((durations.array() <= max_duration).count());
}

}  // namespace

absl::StatusOr<std::vector<int>> FindRepeatedReadings(const Spaces& spaces,
                                                      const TableColumns& columns, int state) {
  const NumberColumn& values = columns.states[state];
  std::vector<int> rows;
  if (!columns.successors.empty() || !HasFrequentRepeats(values, columns.rows)) return rows;
  const std::vector<ReadingRun> runs = FindRuns(spaces, columns, state);
  if (!IsSampleAndHold(runs)) return rows;
  if (const double period = EstimateSensorPeriod(runs); period > 1.1 * spaces.dt) {
    return MakeInvalidArgumentError(
        "\"{0}\" repeats its last reading: it changes only every {1:.3g} s, and dt is {2} s. Read "
        "the sensor at every dt, or create the model with `dt: {1:.3g}` or more.",
        spaces.state.axes[state].name, period, spaces.dt);
  }
  for (const ReadingRun& run : runs) {
    if (run.duration > 1.5 * spaces.dt) continue;  // Emptying it could open a gap.
    for (int row = run.begin_row + 1; row < run.end_row; ++row) {
      if (values.has(row)) rows.push_back(row);
    }
  }
  return rows;
}

}  // namespace klplan
