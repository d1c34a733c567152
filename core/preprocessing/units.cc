#include "core/preprocessing/units.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "core/data/signal_statistics.h"

namespace klplan {
namespace {

constexpr double kRadiansPerDegree = kRadianPeriod / kDegreePeriod;

struct UnitDefinition {
  const char* spellings;
  Quantity quantity;
  double factor;
};

constexpr auto kUnitDefinitions = std::to_array<UnitDefinition>({
    {"s sec secs second seconds", Quantity::kTime, 1},
    {"ms msec millis milliseconds", Quantity::kTime, 1e-3},
    {"us \u00b5s \u03bcs usec micros microseconds", Quantity::kTime, 1e-6},
    {"ns nsec nanoseconds", Quantity::kTime, 1e-9},
    {"min minutes", Quantity::kTime, 60},
    {"h hours", Quantity::kTime, 3600},
    {"rad radian radians", Quantity::kAngle, 1},
    {"mrad", Quantity::kAngle, 1e-3},
    {"deg degree degrees \u00b0", Quantity::kAngle, kRadiansPerDegree},
    {"rev revs revolutions turn turns", Quantity::kAngle, kRadianPeriod},
    {"dps", Quantity::kAngularVelocity, kRadiansPerDegree},
    {"rpm 1/min", Quantity::kAngularVelocity, kRadianPeriod / 60},
    {"rps", Quantity::kAngularVelocity, kRadianPeriod},
    {"mm mm/s ma mv mn mnm", Quantity::kOther, 1e-3},
    {"cm cm/s ncm %", Quantity::kOther, 1e-2},
    {"km/h", Quantity::kOther, 1 / 3.6},
});

absl::Status MakeUnitError(const std::string& name, const Unit& unit, const std::string& conflict,
                           double scale) {
  return MakeInvalidArgumentError(
      "\"{}\" is in {}, but {}. Set `scale: {:.10g}` on it in the model.", name, unit.spelling,
      conflict, scale);
}

// The share of the readings, times `factor`, that are more than one width outside [min, max].
double ComputeOutlierShare(const NumberColumn& column, int row_count, double factor, double min,
                           double max) {
  double reading_count = 0;
  double outlier_count = 0;
  for (int row = 0; row < row_count; ++row) {
    if (!column.has(row)) continue;
    ++reading_count;
    if (std::abs(factor * column[row] - (min + max) / 2) > 1.5 * (max - min)) ++outlier_count;
  }
  return outlier_count / std::max(reading_count, 1.0);
}

// Detects readings that fit the range [min, max] only after their conversion from `unit`.
absl::Status CheckUnitAgainstRange(const std::string& name, const NumberColumn& column,
                                   int row_count, const Unit& unit, double min, double max) {
  if (!std::isfinite(max - min) || ComputeOutlierShare(column, row_count, 1, min, max) < 0.05 ||
      ComputeOutlierShare(column, row_count, unit.factor, min, max) > 0.01) {
    return absl::OkStatus();
  }
  // Converted readings that all vanish within 1% of the range do not show its unit.
  const double margin = (max - min) / 300;
  if (ComputeOutlierShare(column, row_count, unit.factor, -margin, margin) == 0) {
    return absl::OkStatus();
  }
  return MakeUnitError(
      name, unit,
      fmt::format("its range in the model, {} to {}, fits only the converted values (`scale: 1` "
                  "keeps the unit)",
                  min, max),
      unit.factor);
}

absl::Status CheckTimeUnit(const v1::TimeSpec& time, const Unit& unit) {
  // An explicit scale of 1 declares that dt is in the column's unit.
  const double scale = time.has_scale() ? time.scale() : 1;
  if (unit.quantity != Quantity::kTime || IsApproximately(scale, unit.factor) ||
      (time.has_scale() && scale == 1)) {
    return absl::OkStatus();
  }
  return MakeInvalidArgumentError(
      "the time is in {}, but its scale is {}. Set `time: {{scale: {}}}` in the model.",
      unit.spelling, scale, unit.factor);
}

absl::Status CheckAngularUnit(const v1::StateSpec& state, const StateAxis& axis, const Unit& unit) {
  const double scale = state.has_scale() ? std::abs(state.scale()) : 1;
  if (axis.periodic && unit.quantity == Quantity::kAngle) {
    // Periods such as half a turn are valid. One turn in another unit is not.
    const double period = axis.width() / scale;
    const double turn = kRadianPeriod / unit.factor;
    for (const double other_turn : {kRadianPeriod, kDegreePeriod}) {
      if (std::abs(period / other_turn - 1) > 0.01 || IsApproximately(turn, other_turn)) continue;
      return MakeUnitError(
          axis.name, unit,
          fmt::format("by the model its period is {:.4g} {}", period, unit.spelling),
          axis.width() / turn);
    }
  }
  const bool is_angular =
      unit.quantity == Quantity::kAngle || unit.quantity == Quantity::kAngularVelocity;
  if (is_angular && unit.factor == 1 && std::abs(scale / kRadiansPerDegree - 1) < 0.01) {
    return MakeUnitError(axis.name, unit, "its `scale` converts from degrees", 1);
  }
  return absl::OkStatus();
}

// Detects a velocity in another unit than the radians of its angle, unless its range allows that.
absl::Status CheckVelocityUnit(const v1::ModelSpec& spec, const Spaces& spaces,
                               const TableColumns& columns, const ColumnUnits& units, int angle) {
  const std::optional<DerivativeFit> link =
      SignalStatistics(columns, angle, spaces.dt).FindBestDerivativeFit();
  if (!link || spec.state(link->velocity).has_scale()) return absl::OkStatus();
  const StateAxis& axis = spaces.state.axes[link->velocity];
  const NumberColumn& column = columns.states[link->velocity];
  for (const char* spelling : {"deg/s", "rpm", "rev/s"}) {
    const Unit unit = *ParseUnit(spelling);
    if (!IsApproximately(std::abs(link->factor), unit.factor)) continue;
    const auto declared = units.find(axis.name);
    const bool range_is_ambiguous = !std::isfinite(axis.width()) || unit.factor > 1;
    if (declared != units.end() && declared->second.factor == unit.factor &&
        (range_is_ambiguous || axis.rate_of == angle)) {
      return MakeUnitError(axis.name, declared->second,
                           fmt::format("its angle \"{}\" is in radians (`scale: 1` keeps the unit)",
                                       spaces.state.axes[angle].name),
                           unit.factor);
    }
    return CheckUnitAgainstRange(axis.name, column, columns.rows, unit, axis.min, axis.max);
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<Unit> ParseUnit(const std::string& text) {
  const std::string spelling =
      absl::StrReplaceAll(text, {{"[", ""}, {"]", ""}, {"(", ""}, {")", ""}, {" ", ""}});
  const std::string key = absl::AsciiStrToLower(spelling);
  const auto find_definition = [](const std::string& name) {
    return std::ranges::find_if(kUnitDefinitions, [&](const UnitDefinition& definition) {
      const std::vector<std::string> spellings = absl::StrSplit(definition.spellings, ' ');
      return std::ranges::contains(spellings, name);
    });
  };
  if (const auto* found = find_definition(key); found != kUnitDefinitions.end()) {
    return Unit{spelling, found->quantity, found->factor};
  }
  const std::pair<std::string, std::string> ratio = absl::StrSplit(key, absl::MaxSplits('/', 1));
  const auto* angle = find_definition(ratio.first);
  const auto* time = find_definition(ratio.second);
  if (angle == kUnitDefinitions.end() || angle->quantity != Quantity::kAngle ||
      time == kUnitDefinitions.end() || time->quantity != Quantity::kTime) {
    return std::nullopt;
  }
  return Unit{spelling, Quantity::kAngularVelocity, angle->factor / time->factor};
}

std::optional<Unit> ParseHeaderUnit(const std::string& header) {
  const size_t bracket = header.find_last_of("[(");
  return bracket == std::string::npos ? std::nullopt : ParseUnit(header.substr(bracket));
}

ColumnUnits GetHeaderUnits(const v1::ModelSpec& spec) {
  ColumnUnits units;
  const auto add_unit = [&](const std::string& name, const std::string& header) {
    if (const std::optional<Unit> unit = ParseHeaderUnit(header)) units.emplace(name, *unit);
  };
  add_unit("time", spec.time().column());
  for (const v1::StateSpec& state : spec.state()) add_unit(state.name(), state.column());
  for (const v1::ActionSpec& action : spec.action()) add_unit(action.name(), action.column());
  return units;
}

absl::Status CheckUnits(const v1::ModelSpec& spec, const Spaces& spaces,
                        const TableColumns& columns, const ColumnUnits& units) {
  if (columns.time.present() && units.contains("time")) {
    KLPLAN_CHECK(CheckTimeUnit(spec.time(), units.at("time")));
  }
  for (int i = 0; i < spaces.state.size(); ++i) {
    const StateAxis& axis = spaces.state.axes[i];
    if (!units.contains(axis.name)) continue;
    KLPLAN_CHECK(CheckAngularUnit(spec.state(i), axis, units.at(axis.name)));
    if (axis.periodic || spec.state(i).has_scale()) continue;
    KLPLAN_CHECK(CheckUnitAgainstRange(axis.name, columns.states[i], columns.rows,
                                       units.at(axis.name), axis.min, axis.max));
  }
  for (int i = 0; i < spaces.action.size(); ++i) {
    const ActionAxis& axis = spaces.action.axes[i];
    if (!units.contains(axis.name) || spec.action(i).has_scale()) continue;
    KLPLAN_CHECK(CheckUnitAgainstRange(axis.name, columns.actions[i], columns.rows,
                                       units.at(axis.name), axis.min, axis.max));
  }
  for (int i = 0; i < spaces.state.size(); ++i) {
    const StateAxis& axis = spaces.state.axes[i];
    if (axis.periodic && columns.states[i].present() &&
        IsApproximately(axis.width(), kRadianPeriod)) {
      KLPLAN_CHECK(CheckVelocityUnit(spec, spaces, columns, units, i));
    }
  }
  return absl::OkStatus();
}

}  // namespace klplan
