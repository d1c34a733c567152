#include "core/data/unit_validation.h"

#include <algorithm>

#include "core/data/signal_statistics.h"

namespace klplan {
namespace {

constexpr double kDegreesInRadian = kDegreePeriod / kRadianPeriod;
constexpr double kMaxRateToRangeRatio = 10;  // Times the velocity's range.

absl::Status CheckUnmarkedAngle(const StateAxis& axis, const SignalStatistics& statistics) {
  for (const auto& [period, remedy] : {std::pair{kRadianPeriod, "`periodic: true`"},
                                       {kDegreePeriod, "`periodic: true, scale: 0.01745329252`"}}) {
    if (!statistics.WrapsWithPeriod(period)) continue;
    return MakeInvalidArgumentError(
        "\"{}\" jumps by {:.4g} from one row to the next, as an angle does. Add {} to it in the "
        "model. If a new run starts there instead, add an \"episode\" column.",
        axis.name, period, remedy);
  }
  return absl::OkStatus();
}

// The state that is the rate of change of `position`, by the model or else by the data. -1 if none.
int FindVelocityIndex(const StateSpace& space, int position,
                      const std::optional<DerivativeFit>& derivative_fit) {
  const auto declared = std::ranges::find(space.axes, position, &StateAxis::rate_of);
  if (declared != space.axes.end()) return static_cast<int>(declared - space.axes.begin());
  return derivative_fit ? derivative_fit->velocity : -1;
}

absl::Status CheckRadians(const StateSpace& space, int index, const SignalStatistics& statistics) {
  const auto make_error = [&](const std::string& evidence,
                              const std::string& alternative_remedy = "") {
    return MakeInvalidArgumentError(
        "the angle \"{}\" reaches {:.4g} and {}. If it is in degrees, add `scale: {:.10g}` in the "
        "model, to it and to any velocity in degrees.{}",
        space.axes[index].name, statistics.GetMaxMagnitude(), evidence, 1 / kDegreesInRadian,
        alternative_remedy);
  };
  const std::optional<DerivativeFit> derivative_fit = statistics.FindBestDerivativeFit();
  if (derivative_fit && IsApproximately(derivative_fit->factor, 1e-3)) {
    return MakeInvalidArgumentError(
        "\"{}\" changes a thousand times slower than \"{}\" says. If the time is in milliseconds, "
        "add `time: {{scale: 0.001}}` to the model.",
        space.axes[index].name, space.axes[derivative_fit->velocity].name);
  }
  if (statistics.GetMaxMagnitude() < 1.01 * kRadianPeriod) return absl::OkStatus();
  if (statistics.WrapsWithPeriod(kDegreePeriod)) return make_error("wraps at 360");
  if (statistics.GetMaxMagnitude() > 4 * kRadianPeriod &&
      statistics.ComputeStepQuantile(0.95, kRadianPeriod) > kRadianPeriod / 3) {
    return make_error("often jumps a third of a turn in one step");
  }
  if (derivative_fit && IsApproximately(derivative_fit->factor, kDegreesInRadian)) {
    return make_error(fmt::format("changes 57 times as fast as \"{}\" says",
                                  space.axes[derivative_fit->velocity].name));
  }
  const int velocity = FindVelocityIndex(space, index, derivative_fit);
  if (velocity < 0 || statistics.GetMaxMagnitude() < 2 * kRadianPeriod) return absl::OkStatus();
  const StateAxis& rate = space.axes[velocity];
  const double bound = std::max(std::abs(rate.min), std::abs(rate.max));
  const double unit = derivative_fit ? std::abs(derivative_fit->factor) : 1;
  if (statistics.ComputeRatePercentile99() <=
      (std::isfinite(bound) ? kMaxRateToRangeRatio * bound * unit : kMaxPlausibleAngularRate)) {
    return absl::OkStatus();
  }
  return make_error(
      fmt::format("turns at {:.3g} a second", statistics.ComputeRatePercentile99()),
      fmt::format(" If it really spins so fast, give \"{}\" a min and max that say so.",
                  rate.name));
}

absl::Status CheckRate(const StateAxis& position, const StateAxis& velocity,
                       const std::optional<DerivativeFit>& derivative_fit) {
  if (!derivative_fit || (derivative_fit->factor > 0.5 && derivative_fit->factor < 2))
    return absl::OkStatus();
  return MakeInvalidArgumentError(
      "\"{0}\" is the rate of \"{1}\" by the model, but \"{1}\" changes {2:.3g} times as fast as "
      "it says. Correct the `scale` of one of them, or of the time.",
      velocity.name, position.name, derivative_fit->factor);
}

}  // namespace

absl::Status ValidateUnits(const Spaces& spaces, const TableColumns& columns) {
  const std::vector<StateAxis>& axes = spaces.state.axes;
  for (int i = 0; i < spaces.state.size(); ++i) {
    if (!columns.states[i].present()) continue;
    const SignalStatistics statistics(columns, i, spaces.dt);
    if (!axes[i].periodic) {
      KLPLAN_CHECK(CheckUnmarkedAngle(axes[i], statistics));
    } else if (IsApproximately(axes[i].width(), kRadianPeriod)) {
      KLPLAN_CHECK(CheckRadians(spaces.state, i, statistics));
    }
    for (int j = 0; j < spaces.state.size(); ++j) {
      if (axes[j].rate_of == i)
        KLPLAN_CHECK(CheckRate(axes[i], axes[j], statistics.FitDerivative(j)));
    }
  }
  return absl::OkStatus();
}

}  // namespace klplan
