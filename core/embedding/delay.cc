#include "core/embedding/delay.h"

#include <Eigen/Cholesky>

#include "core/embedding/ridge.h"
#include "core/embedding/robust.h"

namespace klplan {
namespace {

constexpr Index kMaxLagSteps = 32;
constexpr Index kLagSampleCount = 2000;
constexpr Index kMaxLagCentreCount = 150;
constexpr double kMinLagLossReduction = 0.1;  // In the log of the errors' variances.

// [increment, action, action one step earlier, ...], averaged over each window.
Matrix MakeLaggedColumns(const Regression& regression, const Transitions& transitions,
                         const std::vector<Window>& windows, Index lags) {
  const Index states = regression.scales.size();
  const Index actions = transitions.action(0).size();
  Matrix columns = Matrix::Zero(std::ssize(windows), states + (lags + 1) * actions);
  for (Index i = 0; i < columns.rows(); ++i) {
    double total = 0;
    for (Index row = windows[i].first; row <= windows[i].last; ++row) {
      const double weight = windows[i].GetWeight(row);
      total += weight;
      columns.row(i).head(states) +=
          weight * transitions.increment(row).cwiseQuotient(regression.scales);
      for (Index lag = 0; lag <= lags; ++lag) {
        columns.row(i).segment(states + lag * actions, actions) +=
            weight * transitions.action(row - lag);
      }
    }
    columns.row(i) /= total;
  }
  return columns;
}

}  // namespace

std::vector<Window> SelectWindowsWithHistory(const Transitions& transitions,
                                             const std::vector<Window>& windows, Index lag) {
  std::vector<Window> selected;
  std::ranges::copy_if(windows, std::back_inserter(selected), [&](const Window& window) {
    Index back = 0;
    while (back < lag && transitions.continues(window.first - back)) ++back;
    return back == lag;
  });
  return selected;
}

Matrix ComputeStateTerms(const Regression& regression, const std::vector<Window>& windows,
                         const Basis& fitted) {
  const Batch batch(regression, windows);
  const Index states = regression.encoder.CountStateFeatures();
  Kernel kernel = fitted.kernel;
  kernel.inverse_length_scales.tail(kernel.inverse_length_scales.size() - states).setZero();
  const Basis basis =
      Basis::SelectCentres(batch.linear.rightCols(kernel.inverse_length_scales.size()), kernel,
                           1e-4, std::min({fitted.size(), kMaxLagCentreCount, batch.size() / 4}));
  const Matrix features = basis.ComputeFeatures(batch);
  Matrix terms(features.rows(), 1 + states + basis.size());
  terms << features.leftCols(1 + states), features.rightCols(basis.size());
  return terms;
}

Matrix ComputePartialCovariance(const Matrix& terms, const Matrix& columns, Index state_count) {
  Vector weights = Vector::Ones(columns.rows());
  Matrix residuals;
  for (int round = 0; round < 2; ++round) {
    if (round > 0) {
      const Matrix errors = residuals.leftCols(state_count);
      weights = ComputeStudentWeights(errors, 3 * ComputeErrorScales(errors)).cwiseMin(1);
    }
    const NormalEquations sums(terms, columns, weights);
    residuals = columns - terms * RidgeRegularization{0, 0, 1e-6}.Solve(sums.gram, sums.moments);
  }
  return residuals.transpose() * (weights / weights.sum()).asDiagonal() * residuals;
}

double EstimateInputDelay(const Regression& regression, const Transitions& transitions,
                          const std::vector<Window>& windows, const Basis& fitted) {
  std::vector<Window> sample;
  for (const Index index : SubsampleDistinctWindows(regression, windows, kLagSampleCount))
    sample.push_back(windows[index]);
  Index lags = kMaxLagSteps;
  std::vector<Window> usable;
  for (; lags >= 2; lags /= 2) {
    usable = SelectWindowsWithHistory(transitions, sample, lags);
    if (std::ssize(usable) >=
        std::max(std::ssize(sample) / 2, 10 * lags + 4 * regression.inputs.rows()))
      break;
  }
  if (lags < 2) return 0;

  // What the state explains is taken out of the increments and of the actions alike.
  const Index states = regression.scales.size();
  const Index actions = transitions.action(0).size();
  const Matrix terms = ComputeStateTerms(regression, usable, fitted);
  const Matrix columns = MakeLaggedColumns(regression, transitions, usable, lags);
  const Matrix covariance = ComputePartialCovariance(terms, columns, states);

  const auto compute_loss = [&](Index quarters) {
    const double lag_fraction = static_cast<double>(quarters % 4) / 4;
    Matrix interpolation = Matrix::Zero(covariance.rows(), actions);
    interpolation.middleRows(states + quarters / 4 * actions, actions)
        .diagonal()
        .setConstant(1 - lag_fraction);
    interpolation.middleRows(states + (quarters / 4 + 1) * actions, actions)
        .diagonal()
        .setConstant(lag_fraction);
    const Matrix cross_covariance = interpolation.transpose() * covariance.leftCols(states);
    const Matrix effects =
        (interpolation.transpose() * covariance * interpolation).ldlt().solve(cross_covariance);
    const Vector explained = cross_covariance.cwiseProduct(effects).colwise().sum();
    return ((covariance.diagonal().head(states) - explained).array().max(0) + 1e-5).log().sum();
  };
  Vector losses(4 * lags);
  for (Index quarters = 0; quarters < losses.size(); ++quarters)
    losses[quarters] = compute_loss(quarters);
  Index best = 0;
  const double loss_reduction = losses[0] - losses.minCoeff(&best);
  const double significance_threshold = 30 / static_cast<double>(columns.rows() - terms.cols());
  return loss_reduction > std::max(kMinLagLossReduction, significance_threshold)
             ? static_cast<double>(best) / 4
             : 0;
}

}  // namespace klplan
