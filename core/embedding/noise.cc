#include "core/embedding/noise.h"

#include <algorithm>

#include <Eigen/Cholesky>

#include "core/base/parallel.h"
#include "core/base/statistics.h"
#include "core/embedding/heteroscedastic_noise.h"
#include "core/embedding/robust.h"

namespace klplan {
namespace {

constexpr int kMaxWindowHalfWidth = 64;
constexpr double kMaxMeanWindowDistance =
    1;  // Within a window, in standard deviations of the state.
// The same limit with each window weighted by its distance, so that stationary data cannot mask
// fast motion.
constexpr double kMaxWeightedWindowDistance = 3;
constexpr Index kMinWindowCount = 60;
constexpr Index kHalfWidthSampleCount = 1500;
constexpr Index kNoiseSampleCount = 50'000;
constexpr Index kJacobianSampleCount = 200;
// In standard deviations of the logged action, so that the difference stays within the data.
constexpr double kJacobianStep = 0.2;
constexpr double kOutlierDeviations = 4;
constexpr double kMinActionNoise = 3e-3;  // Of a typical increment.

// One for each row whose errors are all within kOutlierDeviations of the rows that are kept.
Vector FindInliers(const Matrix& errors) {
  Vector scales = ComputeErrorScales(errors);
  Vector inlier_mask;
  for (int round = 0; round < 4; ++round) {
    const Matrix standard = errors.cwiseAbs() * scales.cwiseInverse().asDiagonal();
    inlier_mask = (standard.rowwise().maxCoeff().array() <= kOutlierDeviations).cast<double>();
    const Vector variances =
        errors.cwiseAbs2().transpose() * inlier_mask / std::max(inlier_mask.sum(), 1.0);
    scales = scales.cwiseMax(variances.cwiseSqrt());
  }
  return inlier_mask;
}

}  // namespace

Residuals::Residuals(const Spaces& spaces, const Transitions& transitions,
                     const Regression& regression, const KernelMap& dynamics)
    : spaces_(spaces), transitions_(transitions), regression_(regression), dynamics_(dynamics) {}

Matrix Residuals::ComputeErrors(const std::vector<Window>& windows) const {
  Matrix errors(std::ssize(windows), spaces_.state.size());
  PerWorker<Predictor> predictors(spaces_, dynamics_);
  ParallelFor(errors.rows(), 512, [&](Index begin, Index end) {
    Predictor& predictor = predictors.GetThreadWorkspace();
    for (Index i = begin; i < end; ++i) {
      BoundedVector sum = BoundedVector::Zero(errors.cols());
      double squares = 0;
      for (Index row = windows[i].first; row <= windows[i].last; ++row) {
        const double weight = windows[i].GetWeight(row);
        sum += weight *
               (transitions_.increment(row) -
                predictor.PredictIncrement(transitions_.state(row), transitions_.action(row)));
        squares += weight * weight;
      }
      errors.row(i) = sum.cwiseQuotient(regression_.scales) / std::sqrt(squares);
    }
  });
  return errors;
}

int Residuals::SelectWindowHalfWidth() const {
  const auto states = regression_.inputs.topRows(regression_.encoder.CountStateFeatures());
  std::vector<double> variances;
  for (int half_width_steps = 1; half_width_steps <= kMaxWindowHalfWidth; half_width_steps *= 2) {
    const std::vector<Window> windows =
        Subsample(MakeWindows(transitions_, half_width_steps), kHalfWidthSampleCount);
    Vector distances(std::ssize(windows));
    for (Index i = 0; i < distances.size(); ++i) {
      distances[i] = (states.col(windows[i].last) - states.col(windows[i].first)).norm();
    }
    const auto complete_count = std::ranges::count_if(windows, [&](const Window& window) {
      return window.last - window.first == Index{2} * (half_width_steps - 1);
    });
    if (half_width_steps > 1 &&
        (complete_count < std::max(kMinWindowCount, distances.size() / 2) ||
         distances.mean() > kMaxMeanWindowDistance ||
         distances.squaredNorm() > kMaxWeightedWindowDistance * distances.sum())) {
      break;
    }
    variances.push_back(ComputeErrorScales(ComputeErrors(windows)).squaredNorm());
  }
  // An oscillation can span the first few half-widths, so all are compared with the minimum.
  const double variance_threshold = 1.3 * std::ranges::min(variances);
  return 1 << (std::ranges::find_if(
                   variances, [&](double variance) { return variance <= variance_threshold; }) -
               variances.begin());
}

Matrix Residuals::ComputeActionJacobian(Predictor& predictor, KnownInputModel& known_inputs,
                                        Index row) const {
  const BoundedVector state = transitions_.state(row);
  const BoundedVector action = transitions_.action(row);
  const std::vector<Input>& learned_actions = regression_.encoder.actions;
  Matrix action_jacobian(spaces_.state.size(), spaces_.action.size());
  for (int i = 0; i < spaces_.action.size(); ++i) {
    const BoundedVector unit = BoundedVector::Unit(action.size(), i);
    if (const auto input = std::ranges::find(learned_actions, i, &Input::index);
        input != learned_actions.end()) {
      const double step = kJacobianStep / input->scale;
      action_jacobian.col(i) = (predictor.PredictIncrement(state, action + step * unit) -
                                predictor.PredictIncrement(state, action - step * unit)) /
                               (2 * step);
    } else {
      action_jacobian.col(i) = known_inputs.ComputeIncrement(state, unit);
    }
  }
  return regression_.scales.cwiseInverse().asDiagonal() * action_jacobian;
}

Residuals::Noise Residuals::EstimateNoise(int half_width_steps) const {
  const std::vector<Window> windows =
      Subsample(MakeWindows(transitions_, half_width_steps), kNoiseSampleCount);
  const Matrix all_errors = ComputeErrors(windows);
  HeteroscedasticNoiseModel shape =
      FitHeteroscedasticNoise(regression_, transitions_, windows, all_errors);
  Matrix normalized_errors = all_errors;
  for (Index i = 0; shape.varies() && i < normalized_errors.rows(); ++i) {
    normalized_errors.row(i).array() /=
        shape.ComputeScaleFactors(transitions_.state(windows[i].center_index)).transpose().array();
  }
  const Vector inlier_mask = FindInliers(normalized_errors);
  const Matrix errors = inlier_mask.asDiagonal() * all_errors;
  const double degrees_of_freedom =
      std::max(inlier_mask.sum() - static_cast<double>(dynamics_.linear.rows()), 1.0);

  const Matrix unscaled =
      inlier_mask.asDiagonal() * normalized_errors * regression_.scales.asDiagonal();
  return {.state = unscaled.transpose() * unscaled / degrees_of_freedom,
          .shape = std::move(shape),
          .action = EstimateActionNoise(windows, errors) * static_cast<double>(errors.rows()) /
                    degrees_of_freedom,
          .outlier_fraction = 1 - inlier_mask.mean()};
}

// Each error is projected onto the actions' effect in its own state. Where that effect is weak, a
// small error needs a huge action, so each counts by the strength of the effect.
Matrix Residuals::EstimateActionNoise(const std::vector<Window>& windows,
                                      const Matrix& errors) const {
  // States are measured against their spread, so that the projection favours no unit.
  Vector metric = regression_.scales.cwiseAbs2();
  const std::vector<Index> probes = Subsample(transitions_.size(), kJacobianSampleCount);
  for (const Index row : probes) {
    metric +=
        spaces_.state.ComputeDifference(transitions_.state(probes[0]), transitions_.state(row))
            .cwiseAbs2();
  }
  metric = regression_.scales.cwiseAbs2().cwiseQuotient(metric);

  Matrix noise_samples(errors.rows(), spaces_.action.size());
  Vector determinants(errors.rows());
  Vector explained(errors.rows());
  PerWorker<Predictor> predictors(spaces_, dynamics_);
  PerWorker<KnownInputModel> known_inputs(spaces_);
  ParallelFor(errors.rows(), 512, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Matrix action_jacobian =
          ComputeActionJacobian(predictors.GetThreadWorkspace(), known_inputs.GetThreadWorkspace(),
                                windows[i].center_index);
      const Matrix weighted = action_jacobian.transpose() * metric.asDiagonal();
      const Eigen::LDLT<Matrix> normal(weighted.lazyProduct(action_jacobian));
      const BoundedVector noise_sample =
          normal.solve(weighted.lazyProduct(errors.row(i).transpose()));
      noise_samples.row(i) = noise_sample;
      determinants[i] = normal.vectorD().prod();
      explained[i] = action_jacobian.lazyProduct(noise_sample).squaredNorm();
    }
  });
  if (!(std::sqrt(explained.mean()) > kMinActionNoise && determinants.sum() > 0)) return {};
  return noise_samples.transpose() * (determinants / determinants.sum()).asDiagonal() *
         noise_samples * spaces_.dt;
}

}  // namespace klplan
