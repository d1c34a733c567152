#include "core/preprocessing/wrap_detection.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "core/base/statistics.h"
#include "core/data/signal_statistics.h"

namespace klplan {
namespace {

// A wrap changes the reading by more than this fraction of its range.
constexpr double kMinWrapShare = 0.7;
// The speeds before and after a jump are averaged over this many readings, to suppress noise.
constexpr Index kSpeedWindow = 3;

// The changes between consecutive readings, or to the successors. NaN after an episode boundary
// or a gap in time.
std::vector<double> ComputeChanges(const TableColumns& columns, int state) {
  const NumberColumn& values = columns.states[state];
  std::vector<double> changes;
  for (int begin = 0, end = 0; begin < columns.rows; begin = end) {
    end = columns.FindEpisodeEnd(begin);
    double previous_interval = INFINITY;
    for (int row = begin, previous = -1; row < end; ++row) {
      if (!values.has(row)) continue;
      if (!columns.successors.empty()) {
        changes.push_back(columns.successors[state][row] - values[row]);
      } else if (previous < 0) {
        changes.push_back(NAN);
      } else {
        const double interval = columns.time[row] - columns.time[previous];
        const bool is_gap = interval > 4.5 * std::exchange(previous_interval, interval);
        changes.push_back(is_gap ? NAN : values[row] - values[previous]);
      }
      previous = row;
    }
  }
  return changes;
}

// Estimates the period from each jump that the state crosses at a steady, non-negligible speed,
// which it does not at a reset.
std::vector<double> EstimatePeriods(const std::vector<double>& changes, double range) {
  const auto steps = AsVector(changes).array();
  const double mean_speed = (steps.abs() < kMinWrapShare * range).select(steps.abs(), 0).mean();
  std::vector<double> periods;
  for (Index i = kSpeedWindow; i + kSpeedWindow < steps.size(); ++i) {
    if (!(std::abs(steps[i]) > kMinWrapShare * range)) continue;
    const double before = steps.segment(i - kSpeedWindow, kSpeedWindow).mean();
    const double after = steps.segment(i + 1, kSpeedWindow).mean();
    if (before * steps[i] < 0 && after / before > 0.5 && after / before < 2 &&
        std::abs(before) > 0.1 * mean_speed) {
      periods.push_back(std::abs(steps[i] - (steps[i - 1] + steps[i + 1]) / 2));
    }
  }
  return periods;
}

// Returns the usual period within 0.5% of `estimate`: a turn, half a turn, or a power of two.
std::optional<double> FindUsualPeriod(double estimate) {
  for (const double period : {kRadianPeriod, kRadianPeriod / 2, kDegreePeriod, kDegreePeriod / 2,
                              std::exp2(std::round(std::log2(estimate)))}) {
    if (std::abs(estimate / period - 1) < 0.005) return period;
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> FindWrapPeriod(const TableColumns& columns, int state) {
  const NumberColumn& values = columns.states[state];
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  double max_change = 0;
  for (int row = 0, previous = -1; row < columns.rows; ++row) {
    if (!values.has(row)) continue;
    min = std::min(min, values[row]);
    max = std::max(max, values[row]);
    const double other = !columns.successors.empty() ? columns.successors[state][row]
                                                     : values[previous < 0 ? row : previous];
    max_change = std::max(max_change, std::abs(other - values[row]));
    previous = row;
  }
  const double range = max - min;
  if (!(range > 0 && max_change > kMinWrapShare * range)) return std::nullopt;

  // A switch jumps across its range too, but has no readings in between.
  std::bitset<8> occupied_bins;
  for (int row = 0; row < columns.rows; ++row) {
    if (values.has(row))
      occupied_bins.set(static_cast<size_t>(7.999 * (values[row] - min) / range));
  }
  // A state that often crosses half of its range is merely fast, or noise.
  const std::vector<double> changes = ComputeChanges(columns, state);
  const Eigen::ArrayXd shares = AsVector(changes).array().abs() / range;
  const Index wrap_count = ((shares - 1).abs() < 0.1).count();
  const Index stride_count = (shares > 0.3 && shares < kMinWrapShare).count();
  if (!occupied_bins.all() || wrap_count <= stride_count) return std::nullopt;

  const std::vector<double> periods =
      columns.successors.empty() ? EstimatePeriods(changes, range) : std::vector{range};
  if (periods.empty()) return std::nullopt;
  const double estimate = std::max(ComputeQuantile(AsVector(periods), 0.5), range);
  if (const std::optional<double> period = FindUsualPeriod(estimate)) return period;
  if (wrap_count < 2 + stride_count) return std::nullopt;
  const double precision = std::pow(10, std::floor(std::log10(estimate)) - 2);
  return std::round(estimate / precision) * precision;
}

absl::Status CheckWrapPeriods(const StateSpace& space, const TableColumns& columns) {
  for (int i = 0; i < space.size(); ++i) {
    const StateAxis& axis = space.axes[i];
    const auto period = columns.states[i].present() ? FindWrapPeriod(columns, i) : std::nullopt;
    if (!period) continue;
    if (axis.periodic) {
      // A jump of a few whole periods is harmless. For transitions, `period` is only a lower bound.
      const double ratio = *period / axis.width();
      const double tolerance = columns.successors.empty() ? 0.03 : 0.2;
      if (ratio < 20 && std::abs(ratio - std::max(1.0, std::round(ratio))) < tolerance) continue;
    }
    return MakeInvalidArgumentError(
        "\"{0}\" wraps with a period of {1:.6g}, but {2} in the model. Give it `periodic: true`, "
        "and either `min: 0, max: {1:.6g}` or, for radians, a `scale` of {3:.10g}. If a new run "
        "starts at each jump instead, add an \"episode\" column.",
        axis.name, *period,
        axis.periodic ? fmt::format("has a period of {:.6g}", axis.width()) : "is not periodic",
        kRadianPeriod / *period);
  }
  return absl::OkStatus();
}

}  // namespace klplan
