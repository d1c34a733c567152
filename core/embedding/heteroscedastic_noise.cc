#include "core/embedding/heteroscedastic_noise.h"

#include "core/base/statistics.h"
#include "core/embedding/ridge.h"

namespace klplan {
namespace {

constexpr Index kMinNoiseModelRowCount = 200;
constexpr Index kNoiseModelSampleCount = 6000;
constexpr Index kNoiseModelCentreCount = 64;
constexpr double kNoiseModelRidge = 3;
constexpr double kNoiseModelInverseLengthScale = 0.6;
constexpr double kMinModeledNoise = 0.06;       // Of a typical increment.
constexpr double kMinSqrtScaleRatio = 1.3;      // Between the roots in noisy and in quiet states.
constexpr double kMinRelativeSqrtScale = 0.15;  // Relative to the largest square-root scale.

}  // namespace

HeteroscedasticNoiseModel FitHeteroscedasticNoise(const Regression& regression,
                                                  const Transitions& transitions,
                                                  const std::vector<Window>& windows,
                                                  const Matrix& errors) {
  const Index features = regression.encoder.CountStateFeatures();
  if (errors.rows() < kMinNoiseModelRowCount || features == 0) return {};
  const std::vector<Index> chosen = Subsample(errors.rows(), kNoiseModelSampleCount);
  Matrix sizes = errors(chosen, Eigen::all).cwiseAbs();
  Vector noisy(sizes.cols());
  for (Index i = 0; i < sizes.cols(); ++i) {
    const double upper_quantile = ComputeQuantile(sizes.col(i), 0.98);
    noisy[i] = upper_quantile > kMinModeledNoise ? 1 : 0;
    sizes.col(i) = sizes.col(i).cwiseMin(2 * upper_quantile);
  }
  if (noisy.isZero()) return {};

  Regression sqrt_regression{.encoder = {regression.encoder.states, {}},
                             .spaces = {},
                             .scales = {},
                             .inputs = Matrix(features, sizes.rows()),
                             .targets = (sizes.cwiseSqrt() * noisy.asDiagonal()).transpose()};
  std::vector<Window> rows;
  for (Index i = 0; i < sizes.rows(); ++i) {
    const Window& window = windows[chosen[i]];
    sqrt_regression.inputs.col(i) = regression.inputs.col(window.center_index).head(features);
    rows.push_back({i, i, i, 1, window.validation_block_index});
  }
  const Folds folds(sqrt_regression, rows);
  const Basis basis = Basis::SelectCentres(
      sqrt_regression.inputs(Eigen::all, Subsample(sizes.rows(), 500)).transpose(),
      {.inverse_length_scales = Vector::Constant(features, kNoiseModelInverseLengthScale)}, 0.01,
      kNoiseModelCentreCount);
  const RidgeFit fit =
      FitWithRegularization(folds, basis, {1 + features, kNoiseModelRidge, kNoiseModelRidge});
  RidgeFit constant_fit;
  constant_fit.errors = folds.batch.targets.rowwise() - folds.batch.targets.colwise().mean();
  if (!HasSignificantlyLowerLoss(folds, fit, constant_fit)) return {};

  HeteroscedasticNoiseModel shape{
      fit.basis.MakeKernelMap(sqrt_regression.encoder, fit.coefficients),
      Vector::Ones(sizes.cols()), Vector::Ones(sizes.cols())};
  Matrix fitted(sizes.rows(), sizes.cols());
  for (Index i = 0; i < fitted.rows(); ++i)
    fitted.row(i) =
        shape.sqrt_scale_model.Evaluate(transitions.state(windows[chosen[i]].center_index));
  for (Index i = 0; i < fitted.cols(); ++i) {
    const double upper_bound = ComputeQuantile(fitted.col(i), 0.98);
    const double lower_bound =
        std::max(ComputeQuantile(fitted.col(i), 0.02), kMinRelativeSqrtScale * upper_bound);
    if (noisy[i] == 0 || ComputeQuantile(fitted.col(i), 0.95) <
                             kMinSqrtScaleRatio * ComputeQuantile(fitted.col(i), 0.05))
      continue;
    // The mean of F^2 over the data is one.
    const double unit =
        std::pow(fitted.col(i).array().max(lower_bound).min(upper_bound).pow(4).mean(), 0.25);
    shape.sqrt_scale_model.linear.col(i) /= unit;
    shape.sqrt_scale_model.weights.col(i) /= unit;
    shape.min_sqrt_scale[i] = lower_bound / unit;
    shape.max_sqrt_scale[i] = upper_bound / unit;
  }
  return shape.min_sqrt_scale == shape.max_sqrt_scale ? HeteroscedasticNoiseModel{} : shape;
}

}  // namespace klplan
