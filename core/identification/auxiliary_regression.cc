#include "core/identification/auxiliary_regression.h"

#include "core/base/statistics.h"
#include "core/embedding/robust.h"

namespace klplan {

Matrix PredictHeldOut(const DiagnosticInputs& inputs, const std::vector<Window>& windows) {
  const RidgeFit& fit = inputs.selection.fit;
  const Matrix features = fit.basis.ComputeFeatures(Batch(inputs.regression, windows));
  Matrix predictions(features.rows(), fit.coefficients.cols());
  for (int fold = 0; fold < kFoldCount; ++fold) {
    const Matrix fold_predictions = features * fit.fold_coefficients[fold];
    for (Index i = 0; i < features.rows(); ++i) {
      if (windows[i].fold() == fold) predictions.row(i) = fold_predictions.row(i);
    }
  }
  return predictions;
}

double GetMaxHeldOutError(const FittedModel& fitted_model) {
  double max_error = 0;
  for (int i = 0; i < fitted_model.report.states_size(); ++i) {
    max_error = std::max(max_error,
                         fitted_model.report.states(i).held_out_error() / fitted_model.scales[i]);
  }
  return max_error;
}

std::vector<Window> ShiftWindows(std::vector<Window> windows, Index steps) {
  for (Window& window : windows) {
    window.first -= steps;
    window.center_index -= steps;
    window.last -= steps;
  }
  return windows;
}

Matrix JoinColumns(std::initializer_list<Matrix> parts) {
  Matrix joined(parts.begin()->rows(), 0);
  for (const Matrix& part : parts) {
    joined.conservativeResize(Eigen::NoChange, joined.cols() + part.cols());
    joined.rightCols(part.cols()) = part;
  }
  return joined;
}

AuxiliaryFit FitAuxiliary(const std::vector<Window>& windows, const Matrix& features,
                          const Vector& target) {
  constexpr int kReweightingRounds = 3;
  // The features are of unit size, so this only resolves collinear ones.
  constexpr RidgeRegularization kPenalty{.kernel = 1e-3};
  Vector weights = ComputeInitialWeights(features, target);
  AuxiliaryFit fit;
  Matrix errors = target;
  for (int round = 0; round < kReweightingRounds; ++round) {
    if (round > 0) weights = ComputeResidualWeights(errors);
    const NormalEquations sums(features, target, weights);
    fit.coefficients = kPenalty.Solve(sums.gram, sums.moments);
    errors = target - features * fit.coefficients;
  }
  for (int fold = 0; fold < kFoldCount; ++fold) {
    Vector fold_weights = weights;
    for (Index i = 0; i < weights.size(); ++i) {
      if (windows[i].fold() == fold) fold_weights[i] = 0;
    }
    const NormalEquations sums(features, target, fold_weights);
    const Matrix fold_errors = target - features * kPenalty.Solve(sums.gram, sums.moments);
    for (Index i = 0; i < weights.size(); ++i) {
      if (windows[i].fold() == fold) errors(i, 0) = fold_errors(i, 0);
    }
  }
  fit.held_out_error = ComputeWinsorizedRms(errors);
  return fit;
}

}  // namespace klplan
