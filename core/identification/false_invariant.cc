#include "core/base/statistics.h"
#include "core/identification/auxiliary_regression.h"

namespace klplan {
namespace {

constexpr Index kInvariantWindowCount = 3000;
constexpr Index kInvariantCentreCount = 12;
// An error below this fraction of a typical increment does not affect a feedback policy.
constexpr double kMinInvariantError = 0.1;
// The state must explain half of the error's variance. Less may be a slow disturbance.
constexpr double kMaxInvariantErrorRatio = 0.7;

// The standardised state, and Gaussian kernels on it.
Matrix ComputeStateFeatures(const DiagnosticInputs& inputs, const std::vector<Window>& windows,
                            int state) {
  Vector values(std::ssize(windows));
  for (Index i = 0; i < values.size(); ++i) {
    values[i] = inputs.transitions.state(windows[i].center_index)[state];
  }
  const MeanAndDeviation spread = ComputeWinsorizedMoments(values);
  // NOLINTNEXTLINE(modernize-return-braced-init-list): braces could mean two coefficients.
  if (spread.deviation == 0) return Matrix(values.size(), 0);
  const Matrix points = (values.array() - spread.mean) / spread.deviation;
  const Basis basis =
      Basis::SelectCentres(points.cwiseMax(-3).cwiseMin(3),
                           {.inverse_length_scales = Vector::Ones(1)}, 1e-3, kInvariantCentreCount);
  return basis.ComputeFeatures(points).rightCols(1 + basis.size());
}

}  // namespace

Defect FindFalseInvariant(const DiagnosticInputs& inputs) {
  const std::vector<StateAxis>& axes = inputs.spaces.state.axes;
  if (std::ranges::none_of(axes, &StateAxis::invariant) ||
      GetMaxHeldOutError(inputs.fitted_model) < kMinInvariantError) {
    return std::nullopt;
  }
  const std::vector<Window> windows = Subsample(inputs.windows, kInvariantWindowCount);
  const Batch batch(inputs.regression, windows);
  const Matrix predictions = PredictHeldOut(inputs, windows);
  const Matrix actions = batch.linear.rightCols(std::ssize(inputs.regression.encoder.actions));
  for (int state = 0; state < std::ssize(axes); ++state) {
    if (!axes[state].invariant) continue;
    // The state may add a force, or scale an action's effect.
    const Matrix additive = ComputeStateFeatures(inputs, windows, state);
    Matrix state_terms = additive;
    for (Index i = 0; i < actions.cols(); ++i) {
      state_terms = JoinColumns({state_terms, actions.col(i).asDiagonal() * additive});
    }
    for (int output = 0; output < std::ssize(axes); ++output) {
      const Matrix model_terms = JoinColumns({batch.linear, predictions.col(output)});
      const Vector target = batch.targets.col(output);
      const double error = FitAuxiliary(windows, model_terms, target).held_out_error;
      if (error < kMinInvariantError) continue;
      const double reduced_error =
          FitAuxiliary(windows, JoinColumns({model_terms, state_terms}), target).held_out_error;
      if (reduced_error > kMaxInvariantErrorRatio * error) continue;
      return fmt::format(
          "State \"{0}\" is marked `invariant`, but the dynamics depend on it: the error in "
          "predicting \"{1}\" is {2:.2g} times smaller with it. Remove `invariant` from \"{0}\".",
          axes[state].name, axes[output].name, error / reduced_error);
    }
  }
  return std::nullopt;
}

}  // namespace klplan
