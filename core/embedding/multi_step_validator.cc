#include "core/embedding/multi_step_validator.h"

#include "core/embedding/validation.h"

namespace klplan {
namespace {

constexpr double kHorizonDistance = 1.5;  // In standard deviations of the state.
constexpr int kMaxHorizonSteps = 200;
constexpr Index kMaxValidationStepCount = 8000;
constexpr double kErrorFloor = 0.03;  // Of a typical increment, for each step.

int SelectHorizon(const Regression& regression, const Transitions& transitions) {
  const auto states = regression.inputs.topRows(regression.encoder.CountStateFeatures());
  double distance = 0;
  double steps = 0;
  int max_run_length = 0;
  int run = 0;
  for (Index row = 0; row < transitions.size(); ++row) {
    run = transitions.continues(row) ? run + 1 : 1;
    max_run_length = std::max(max_run_length, run);
    if (run == 1) continue;
    distance += (states.col(row) - states.col(row - 1)).norm();
    ++steps;
  }
  if (max_run_length < 2) return 0;
  const double target_steps =
      std::clamp<double>(kHorizonDistance * steps / distance, 5, kMaxHorizonSteps);
  return std::min(static_cast<int>(target_steps), max_run_length);
}

}  // namespace

MultiStepValidator::MultiStepValidator(const Regression& regression, const Transitions& transitions,
                                       const std::vector<Window>& windows)
    : regression_(regression),
      transitions_(transitions),
      windows_(windows),
      steps_(SelectHorizon(regression, transitions)) {}

Matrix MultiStepValidator::ComputeErrors(const RidgeFit& fit) const {
  std::array<KernelMap, kFoldCount> maps;
  std::vector<Predictor> predictors;
  predictors.reserve(kFoldCount);
  for (int fold = 0; fold < kFoldCount; ++fold) {
    maps[fold] = fit.basis.MakeKernelMap(
        regression_.encoder, fit.fold_coefficients[fold] * regression_.scales.asDiagonal());
    predictors.emplace_back(regression_.spaces, maps[fold]);
  }
  return ComputeRolloutErrors(
      regression_.spaces.state, transitions_, steps_,
      std::max<Index>(100, kMaxValidationStepCount / steps_),
      [&](Index row, const BoundedVector& state) {
        const auto window = std::ranges::lower_bound(windows_.begin(), windows_.end() - 1, row, {},
                                                     &Window::center_index);
        return predictors[window->fold()].PredictIncrement(state, transitions_.action(row));
      });
}

double MultiStepValidator::ComputeLoss(const RidgeFit& fit) const {
  const Matrix errors =
      ComputeErrors(fit) * (kErrorFloor * steps_ * regression_.scales).cwiseInverse().asDiagonal();
  return errors.rowwise().squaredNorm().array().log1p().mean();
}

}  // namespace klplan
