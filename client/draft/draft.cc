#include "client/draft/draft.h"

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "client/files/csv.h"
#include "client/files/text.h"
#include "core/base/statistics.h"
#include "core/data/signal_statistics.h"
#include "core/expression/expression.h"
#include "core/preprocessing/log_sample.h"
#include "core/preprocessing/wrap_detection.h"

namespace klplan {
namespace {

constexpr double kRadiansInDegree = 0.01745329252;

// Rounds `value` to `digits` significant digits.
double RoundToDigits(double value, int digits) {
  return *ParseNumber(fmt::format("{:.{}g}", value, digits));
}

// Returns a name not in `used_names`: "Angle [deg]" gives "angle", and "/arm/cmd/x" gives "cmd_x".
std::string MakeUniqueName(const std::string& header, std::set<std::string>& used_names) {
  std::string normalized = absl::AsciiStrToLower(header.substr(0, header.find_first_of("[(", 1)));
  std::ranges::replace_if(normalized, std::not_fn(absl::ascii_isalnum), ' ');
  std::vector<std::string> words = absl::StrSplit(normalized, ' ', absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) {
    return word == "field" || word == "deg" || word == "next";
  });
  if (words.size() > 2 && header.starts_with('/')) words.erase(words.begin(), words.end() - 2);
  std::string stem = fmt::format("{:.48}", fmt::to_string(fmt::join(words, "_")));
  if (stem.empty() || absl::ascii_isdigit(stem[0]) || stem == "time" || stem == "episode" ||
      Expression::IsReservedName(stem)) {
    stem = "x" + stem;
  }
  std::string name = stem;
  for (int number = 2; !used_names.insert(name).second; ++number)
    name = fmt::format("{}_{}", stem, number);
  return name;
}

bool HasVelocityHeader(const LogColumn& column) {
  return column.HeaderContainsAny({"vel", "velocity", "rate", "speed", "dot", "omega"});
}

std::vector<double> CollectReadings(const NumberColumn& column, const NumberColumn& mask_column,
                                    int rows) {
  std::vector<double> readings;
  for (int row = 0; row < rows; ++row) {
    if (column.has(row) && mask_column.has(row)) readings.push_back(column[row]);
  }
  return readings;
}

// Returns the median interval between readings of `column`, or 0 if time does not advance.
double ComputeMedianPeriod(const TableColumns& columns, const NumberColumn& column) {
  const std::vector<double> times = CollectReadings(columns.time, column, columns.rows);
  std::vector<double> intervals;
  for (size_t i = 1; i < times.size(); ++i) {
    if (times[i] > times[i - 1]) intervals.push_back(times[i] - times[i - 1]);
  }
  return intervals.empty() ? 0 : ComputeQuantile(AsVector(intervals), 0.5);
}

// Returns the seconds per unit of the time column, and the reason for that inference.
std::pair<double, const char*> InferTimeUnit(const LogColumn& time, double period) {
  if (time.has_timestamps) return {1, "dates"};
  if (time.unit && time.unit->quantity == Quantity::kTime)
    return {time.unit->factor, "as the file declares"};
  if (time.HeaderContainsAny({"ns", "nsec", "nanoseconds"}) || time.first_value > 1e17 ||
      time.header == "%time")
    return {1e-9, "nanoseconds"};
  if (time.HeaderContainsAny({"us", "usec", "micros", "microseconds"}) || time.first_value > 1e14)
    return {1e-6, "microseconds"};
  if (time.HeaderContainsAny({"ms", "msec", "millis", "milliseconds"}) || time.first_value > 1e11)
    return {1e-3, "milliseconds"};
  if (period < 1 || time.HeaderContainsAny({"s", "sec", "secs", "seconds"})) return {1, "seconds"};
  return period < 1000
             ? std::pair(1e-3, "CHECK: taken for milliseconds, as rows are over 1 apart")
             : std::pair(1e-6, "CHECK: taken for microseconds, as rows are over 1000 apart");
}

// Returns two columns: the changes of `state` over the previous and the next `stride` readings,
// less their regression on the states, the next mean actions, and the products of the two.
Matrix ComputeResidualIncrements(const TableColumns& columns, int state, double range,
                                 Index stride) {
  constexpr Index kMaxReadingCount = 20'000;
  const Index state_count = std::ssize(columns.states);
  const Index action_count = std::ssize(columns.actions);
  Matrix readings(std::min<Index>(columns.rows, kMaxReadingCount), state_count + action_count);
  Vector last_readings = Vector::Zero(readings.cols());
  Index count = 0;
  for (int row = 0; row < columns.rows && count < readings.rows(); ++row) {
    if (columns.states[state].has(row)) ++count;
    for (Index i = 0; i < last_readings.size(); ++i) {
      const NumberColumn& column =
          i < state_count ? columns.states[i] : columns.actions[i - state_count];
      if (column.has(row)) last_readings[i] = column[row];
    }
    if (count > 0) readings.row(count - 1) = last_readings;
  }
  Matrix inputs(count, (state_count + 1) * (action_count + 1));
  Matrix changes(count, 2);
  Vector states = Vector::Ones(state_count + 1);
  Vector actions = Vector::Ones(action_count + 1);
  Index change_count = 0;
  for (Index i = stride; i + stride < count; ++i) {
    const double previous = readings(i, state) - readings(i - stride, state);
    const double next = readings(i + stride, state) - readings(i, state);
    if (std::max(std::abs(previous), std::abs(next)) >= range / 2) continue;  // A wrap.
    states.tail(state_count) = (readings.row(i) - readings.row(0)).head(state_count);
    actions.tail(action_count) =
        readings.block(i, state_count, stride, action_count).colwise().mean();
    inputs.row(change_count) = (states * actions.transpose()).reshaped();
    changes.row(change_count++) << previous, next;
  }
  return ComputeResiduals(inputs.topRows(change_count), changes.topRows(change_count));
}

// Whether the previous increment predicts the next, given the state and action. The state is then a
// position whose velocity is missing.
bool HasSecondOrderDynamics(const TableColumns& columns, int state, double range) {
  constexpr Index kMinRowCount = 20;
  // Quantiles ignore resets.
  const Matrix single = ComputeResidualIncrements(columns, state, range, 1);
  if (single.rows() < kMinRowCount) return false;
  if (ComputeRobustDeviation(single.col(1) - single.col(0)) <
      0.7 * ComputeRobustDeviation(single.col(1)))
    return true;
  // Sensor noise masks the correlation of single increments, and a regulated state shows it only in
  // transients. Over more than 4 readings, it is indistinguishable from a delay.
  const Matrix summed = ComputeResidualIncrements(columns, state, range, 4);
  const double correlation = summed.col(0).normalized().dot(summed.col(1).normalized());
  return summed.rows() >= 4 * kMinRowCount && correlation > std::sqrt(0.5);
}

class DraftBuilder {
 public:
  explicit DraftBuilder(ColumnRoles roles) : roles_(std::move(roles)) {
    const auto assign_name = [&](const LogColumn& column, auto& spec, auto& axis) {
      spec.set_name(axis.name = MakeUniqueName(column.header, used_names_));
      if (spec.name() != column.header) spec.set_column(column.header);
    };
    for (const LogColumn& column : roles_.states)
      assign_name(column, *model_.add_state(), spaces_.state.axes.emplace_back());
    for (const LogColumn& column : roles_.actions)
      assign_name(column, *model_.add_action(), spaces_.action.axes.emplace_back());
    if (roles_.time) model_.mutable_time()->set_column(roles_.time->header);
    draft_.ignored_headers = roles_.ignored_headers;
  }

  absl::StatusOr<Draft> BuildDraft(std::string_view csv, std::optional<double> dt) && {
    KLPLAN_TRY(const v1::Table table, ParseCsv(csv, model_));
    KLPLAN_TRY(const TableColumns columns, TableColumns::Create(spaces_, table));
    // Times are in the column's own unit, or else in rows.
    for (int i = 0; i < model_.state_size(); ++i) signal_statistics_.emplace_back(columns, i, 1);
    KLPLAN_CHECK(InferTiming(columns, dt));
    for (int i = 0; i < std::ssize(signal_statistics_); ++i) InferVelocity(i);
    for (int i = 0; i < std::ssize(signal_statistics_); ++i) InferAngle(columns, i);
    for (int i = 0; i < std::ssize(signal_statistics_); ++i) ConvertAngularVelocity(i);
    for (int i = 0; i < std::ssize(signal_statistics_); ++i) FinalizeState(columns, i);
    for (int i = 0; i < model_.action_size(); ++i) InferActionLimits(columns, i);
    return std::move(draft_);
  }

 private:
  void AddReason(const std::string& name, const std::string& reason) {
    std::string& reasons = draft_.reasons[name];
    reasons += (reasons.empty() ? "" : " ") + reason;
  }

  absl::Status InferTiming(const TableColumns& columns, std::optional<double> dt) {
    double period = 0;
    if (columns.time.present()) {
      for (const NumberColumn& state : columns.states)
        period = std::max(period, ComputeMedianPeriod(columns, state));
      const auto [unit, unit_reason] = InferTimeUnit(*roles_.time, period);
      seconds_per_unit_ = unit;
      model_.mutable_time()->set_scale(unit);
      if (unit == 1 && model_.time().column() == "time") model_.clear_time();
      AddReason("time", fmt::format("Seconds per unit of the column ({}).", unit_reason));
      if (roles_.time_is_uncertain)
        AddReason("time", "CHECK: taken for the time because it increases steadily.");
      AddReason("dt", fmt::format("The log has a state every {:.3g} s.", period *= unit));
    } else {
      model_.clear_time();
      for (const SignalStatistics& statistics : signal_statistics_) {
        const std::optional<DerivativeFit> derivative_fit = statistics.FindBestDerivativeFit();
        if (derivative_fit && derivative_fit->factor > 0 && derivative_fit->factor < 1 &&
            period == 0)
          period = derivative_fit->factor;
      }
      AddReason("dt", dt ? "The rows are taken to be this far apart."
                         : "CHECK: the log has no time, so this is judged by its velocities.");
      seconds_per_unit_ = dt.value_or(period);
    }
    if (!dt && period == 0)
      return MakeInvalidArgumentError(
          "has no time that advances. Give the seconds between its rows with --dt.");
    model_.set_dt(dt.value_or(RoundToDigits(period, 2)));
    return absl::OkStatus();
  }

  // position' / velocity, in seconds.
  double GetRateFactor(const DerivativeFit& derivative_fit) const {
    return derivative_fit.factor / seconds_per_unit_;
  }

  void InferVelocity(int position) {
    const std::optional<DerivativeFit> derivative_fit =
        signal_statistics_[position].FindBestDerivativeFit();
    if (!derivative_fit || !(IsApproximately(GetRateFactor(*derivative_fit), 1) ||
                             IsApproximately(GetRateFactor(*derivative_fit), 1 / kRadiansInDegree)))
      return;
    v1::StateSpec& velocity = *model_.mutable_state(derivative_fit->velocity);
    if (!velocity.rate_of().empty()) return;
    velocity.set_rate_of(model_.state(position).name());
    velocities_.emplace(position, *derivative_fit);
  }

  // Converts a declared unit such as deg/s, if the state is the velocity of an angle in radians.
  void ConvertAngularVelocity(int angle) {
    const v1::StateSpec& state = model_.state(angle);
    const std::optional<DerivativeFit> derivative_fit =
        signal_statistics_[angle].FindBestDerivativeFit();
    if (!state.periodic() || state.has_max() || !derivative_fit) return;
    const std::optional<Unit>& unit = roles_.states[derivative_fit->velocity].unit;
    v1::StateSpec& velocity = *model_.mutable_state(derivative_fit->velocity);
    if (velocity.has_scale() || !unit || unit->quantity != Quantity::kAngularVelocity ||
        unit->factor == 1) {
      return;
    }
    velocity.set_scale(RoundToDigits(unit->factor, 10));
    AddReason(velocity.name(), fmt::format("Converted from {} to rad/s.", unit->spelling));
  }

  void InferAngle(const TableColumns& columns, int index) {
    v1::StateSpec& state = *model_.mutable_state(index);
    const LogColumn& column = roles_.states[index];
    const SignalStatistics& statistics = signal_statistics_[index];
    if (!state.rate_of().empty() || HasVelocityHeader(column)) return;
    const bool has_torque_action = std::ranges::any_of(roles_.actions, [](const LogColumn& action) {
      return action.HeaderContainsAny({"torque", "tau"});
    });
    const std::optional<double> period = FindWrapPeriod(columns, index);
    const bool in_degrees = statistics.WrapsWithPeriod(kDegreePeriod) || period == kDegreePeriod ||
                            (column.unit && IsApproximately(column.unit->factor, kRadiansInDegree));
    const bool wraps = statistics.WrapsWithPeriod(kRadianPeriod) ||
                       statistics.WrapsWithPeriod(kDegreePeriod) || period;
    if (period && !in_degrees && !statistics.WrapsWithPeriod(kRadianPeriod) &&
        *period != kRadianPeriod) {
      state.set_periodic(true);
      state.set_min(statistics.min() < -*period / 4 ? -*period / 2 : 0);
      state.set_max(state.min() + *period);
      AddReason(state.name(), fmt::format("CHECK: it wraps with a period of {:.6g}.", *period));
      return;
    }
    const bool has_angle_header =
        column.HeaderContainsAny({"angle", "theta", "th", "phi", "psi", "yaw", "heading", "pitch",
                                  "roll", "deg", "degrees", "rad"});
    if (!wraps && !has_angle_header &&
        !(has_torque_action && column.HeaderContainsAny({"pos", "position", "q", "joint"})))
      return;
    state.set_periodic(true);
    AddReason(state.name(),
              wraps ? "An angle: it wraps." : "CHECK: taken for an angle by the columns' names.");
    const auto velocity = velocities_.find(index);
    const bool has_mixed_units =
        velocity != velocities_.end() && !IsApproximately(GetRateFactor(velocity->second), 1);
    const bool has_implausible_speed =
        statistics.GetMaxMagnitude() > 2 * kRadianPeriod &&
        statistics.ComputeRatePercentile99() / seconds_per_unit_ > kMaxPlausibleAngularRate;
    const bool is_declared_degrees =
        column.HeaderContainsAny({"deg", "degrees"}) || in_degrees || has_mixed_units;
    if (!is_declared_degrees && (!has_implausible_speed || column.HeaderContainsAny({"rad"}) ||
                                 (column.unit && column.unit->factor == 1)))
      return;
    state.set_scale(kRadiansInDegree);
    AddReason(state.name(), is_declared_degrees
                                ? "It is logged in degrees."
                                : "CHECK: it moves so fast that it seems to be in degrees.");
    if (velocity != velocities_.end() && !has_mixed_units)
      model_.mutable_state(velocity->second.velocity)->set_scale(kRadiansInDegree);
  }

  void FinalizeState(const TableColumns& columns, int index) {
    const v1::StateSpec state = model_.state(index);
    const SignalStatistics& statistics = signal_statistics_[index];
    const double scale = state.has_scale() ? state.scale() : 1;
    draft_.max_magnitudes[state.name()] = scale * statistics.GetMaxMagnitude();
    if (!state.periodic()) {
      AddReason(state.name(), fmt::format("Logged from {:.3g} to {:.3g}.", scale * statistics.min(),
                                          scale * statistics.max()));
    }
    if (!state.rate_of().empty() || velocities_.contains(index) || !columns.successors.empty() ||
        HasVelocityHeader(roles_.states[index]) || model_.state_size() == kMaxStates ||
        !HasSecondOrderDynamics(columns, index, statistics.max() - statistics.min())) {
      return;
    }
    v1::StateSpec& velocity = *model_.add_state();
    velocity.set_name(MakeUniqueName(state.name() + "_rate", used_names_));
    velocity.set_rate_of(state.name());
    draft_.max_magnitudes[velocity.name()] =
        scale * statistics.ComputeRatePercentile99() / seconds_per_unit_;
    AddReason(
        velocity.name(),
        fmt::format("Not in the log, but {} has momentum, so uploads derive it.", state.name()));
  }

  void InferActionLimits(const TableColumns& columns, int index) {
    constexpr size_t kMaxDiscreteValueCount = 3;
    v1::ActionSpec& action = *model_.mutable_action(index);
    std::vector<double> distinct_values =
        CollectReadings(columns.actions[index], columns.actions[index], columns.rows);
    std::ranges::sort(distinct_values);
    distinct_values.erase(std::ranges::unique(distinct_values).begin(), distinct_values.end());
    if (distinct_values.size() < 2) {
      distinct_values = {-1, 1};
      AddReason(
          action.name(),
          "CHECK: it never changes in the log, so its effect cannot be learned, nor its limits.");
    } else {
      AddReason(action.name(),
                "CHECK: the extremes in the log. Give what the hardware may safely do.");
    }
    if (distinct_values.size() <= kMaxDiscreteValueCount) {
      action.mutable_values()->Assign(distinct_values.begin(), distinct_values.end());
    } else {
      // Three digits, and never beyond what was logged.
      const double unit = std::pow(
          10, std::floor(std::log10(distinct_values.back() - distinct_values.front())) - 2);
      action.set_min(RoundToDigits(std::ceil(distinct_values.front() / unit - 1e-9) * unit, 12));
      action.set_max(RoundToDigits(std::floor(distinct_values.back() / unit + 1e-9) * unit, 12));
    }
    draft_.max_magnitudes[action.name()] =
        std::max(-distinct_values.front(), distinct_values.back());
  }

  const ColumnRoles roles_;
  Draft draft_;
  v1::ModelSpec& model_ = draft_.model;
  Spaces spaces_;  // Only the names.
  std::set<std::string> used_names_;
  std::vector<SignalStatistics> signal_statistics_;
  std::map<int, DerivativeFit> velocities_;  // By position.
  double seconds_per_unit_ = 1;
};

}  // namespace

absl::StatusOr<Draft> Draft::FromCsv(std::string_view csv, const DraftHints& hints) {
  KLPLAN_TRY(csv, GetTextContent(csv));
  KLPLAN_TRY(const std::vector<LogColumn> columns, InferColumns(csv));
  KLPLAN_TRY(ColumnRoles roles, ColumnRoles::InferRoles(columns, hints));
  return DraftBuilder(std::move(roles)).BuildDraft(csv, hints.dt);
}

}  // namespace klplan
