#include "core/data/signal_statistics.h"

#include <algorithm>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr int kMaxDifferenceSampleCount = 5000;
constexpr size_t kMinDifferenceCount = 10;
constexpr double kMinJumpFraction = 0.75;  // Of the whole range.
constexpr double kMinCorrelation = 0.85;

template <typename SampleDifference, typename Measure>
double ComputeMeasureQuantile(const std::vector<SampleDifference>& differences, double fraction,
                              const Measure& measure) {
  Vector sample(std::ssize(differences));
  std::ranges::transform(differences, sample.begin(), measure);
  return differences.empty() ? 0 : ComputeQuantile(sample, fraction);
}

}  // namespace

SignalStatistics::SignalStatistics(const TableColumns& columns, int state, double dt)
    : columns_(columns), state_(state) {
  const NumberColumn& values = columns.states[state];
  const int stride = 1 + columns.rows / kMaxDifferenceSampleCount;
  int difference_count = 0;
  const auto add = [&](const SampleDifference& difference) {
    max_jump_ = std::max(max_jump_, std::abs(difference.size));
    if (difference.seconds > 0 && difference_count++ % stride == 0)
      differences_.push_back(difference);
  };
  for (int row = 0, last = -1, end = 0; row < columns.rows; ++row) {
    if (row == end) {
      end = columns.FindEpisodeEnd(row);
      last = -1;
    }
    if (!values.has(row)) continue;
    min_ = std::min(min_, values[row]);
    max_ = std::max(max_, values[row]);
    if (!columns.successors.empty()) {
      add({row, row, columns.successors[state][row] - values[row], dt});
    } else if (last >= 0) {
      const NumberColumn& time = columns.time;
      add({last, row, values[row] - values[last],
           time.present() ? time[row] - time[last] : (row - last) * dt});
    }
    last = row;
  }
  const double period = ComputeMeasureQuantile(
      differences_, 0.5, [](const SampleDifference& difference) { return difference.seconds; });
  std::erase_if(differences_, [&](const SampleDifference& difference) {
    return difference.seconds > 4 * period;
  });
}

double SignalStatistics::ComputeStepQuantile(double fraction, double wrap_period) const {
  return ComputeMeasureQuantile(differences_, fraction, [&](const SampleDifference& difference) {
    return std::abs(std::remainder(difference.size, wrap_period));
  });
}

bool SignalStatistics::WrapsWithPeriod(double wrap_period) const {
  const double step = ComputeStepQuantile(0.99, wrap_period);
  return differences_.size() >= kMinDifferenceCount && max_ - min_ < 1.01 * wrap_period &&
         step < wrap_period / 6 &&
         max_jump_ > std::max(wrap_period - 3 * step, kMinJumpFraction * wrap_period);
}

double SignalStatistics::ComputeRatePercentile99() const {
  return ComputeMeasureQuantile(differences_, 0.99, [&](const SampleDifference& difference) {
    return std::abs(difference.size) > kMinJumpFraction * (max_ - min_)
               ? 0
               : std::abs(difference.size) / difference.seconds;
  });
}

std::optional<DerivativeFit> SignalStatistics::FitDerivative(int velocity) const {
  const NumberColumn& first = columns_.states[velocity];
  const NumberColumn& second = columns_.successors.empty() ? first : columns_.successors[velocity];
  Eigen::Matrix<double, 2, Eigen::Dynamic> pairs(2, std::ssize(differences_));
  Index count = 0;
  for (const SampleDifference& difference : differences_) {
    if (first.has(difference.from) && second.has(difference.to) &&
        std::abs(difference.size) <= kMinJumpFraction * (max_ - min_)) {
      pairs.col(count++) << difference.size / difference.seconds,
          (first[difference.from] + second[difference.to]) / 2;
    }
  }
  if (std::cmp_less(count, kMinDifferenceCount)) return std::nullopt;
  const auto valid_pairs = pairs.leftCols(count);
  const Matrix centred = valid_pairs.colwise() - valid_pairs.rowwise().mean();
  const double cross_product = centred.row(0).dot(centred.row(1));
  const double correlation = std::abs(cross_product) / centred.rowwise().norm().prod();
  if (!(correlation > kMinCorrelation)) return std::nullopt;
  return DerivativeFit{velocity, cross_product / centred.row(1).squaredNorm(), correlation};
}

std::optional<DerivativeFit> SignalStatistics::FindBestDerivativeFit() const {
  std::optional<DerivativeFit> best;
  for (int other = 0; other < std::ssize(columns_.states); ++other) {
    const std::optional<DerivativeFit> derivative_fit =
        other == state_ ? std::nullopt : FitDerivative(other);
    if (derivative_fit && (!best || derivative_fit->correlation > best->correlation))
      best = derivative_fit;
  }
  return best;
}

bool IsApproximately(double value, double expected) {
  return std::abs(value / expected - 1) < 0.25;
}

}  // namespace klplan
