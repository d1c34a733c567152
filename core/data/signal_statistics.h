// Statistics of the differences between a state's samples, before angles are wrapped.
#pragma once

#include <limits>
#include <numbers>
#include <optional>

#include "core/data/columns.h"

namespace klplan {

inline constexpr double kRadianPeriod = 2 * std::numbers::pi;
inline constexpr double kDegreePeriod = 360;

// In rad/s. Few joints exceed this rate, and few moving joints are below it in deg/s.
inline constexpr double kMaxPlausibleAngularRate = 50;

// Whether `value` is within 25% of `expected`, a unit conversion factor.
bool IsApproximately(double value, double expected);

// position' = factor * velocity.
struct DerivativeFit {
  int velocity = 0;
  double factor = 0;
  double correlation = 0;
};

class SignalStatistics {
 public:
  // The state must have a column. Rows without times of their own are `dt` apart.
  SignalStatistics(const TableColumns& columns, int state, double dt);

  double min() const { return min_; }
  double max() const { return max_; }
  double GetMaxMagnitude() const { return std::max(-min_, max_); }
  // Whether the signal is continuous except for jumps of `wrap_period`.
  bool WrapsWithPeriod(double wrap_period) const;
  // A quantile of the absolute differences, each reduced modulo `wrap_period`.
  double ComputeStepQuantile(double fraction, double wrap_period) const;
  // The rate of change that 1% of the readings exceed.
  double ComputeRatePercentile99() const;

  // Empty unless state `velocity` correlates strongly with this state's derivative.
  std::optional<DerivativeFit> FitDerivative(int velocity) const;
  std::optional<DerivativeFit> FindBestDerivativeFit() const;

 private:
  struct SampleDifference {
    int from = 0;  // Rows, which are the same in a table of transitions.
    int to = 0;
    double size = 0;
    double seconds = 0;
  };

  const TableColumns& columns_;
  int state_;
  double min_ = std::numeric_limits<double>::max();
  double max_ = std::numeric_limits<double>::lowest();
  double max_jump_ = 0;
  std::vector<SampleDifference> differences_;  // A sample, without gaps.
};

}  // namespace klplan
