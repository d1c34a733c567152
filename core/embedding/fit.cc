// From transitions to an embedding.
#include <algorithm>

#include <absl/time/clock.h>

#include "core/base/statistics.h"
#include "core/embedding/fit_report.h"
#include "core/embedding/noise.h"
#include "core/embedding/normal_equations_accumulator.h"
#include "core/preprocessing/training_set.h"

namespace klplan {
namespace {

constexpr Index kRangeSampleCount = 20'000;
constexpr Index kMaxStoredSampleCount = 4000;
constexpr Index kMaxReweightedCentres = 100;  // A pass costs the square of this for each row.

KernelMap MakeMeanModel(const Regression& regression, const RidgeFit& fit,
                        const Matrix& coefficients) {
  return fit.basis.MakeKernelMap(regression.encoder, coefficients * regression.scales.asDiagonal());
}

void FindRanges(const Spaces& spaces, const Transitions& transitions, FittedModel& fitted_model) {
  const std::vector<Index> rows = Subsample(transitions.size(), kRangeSampleCount);
  Matrix states(std::ssize(rows), spaces.state.size());
  for (Index i = 0; i < states.rows(); ++i) states.row(i) = transitions.state(rows[i]);
  fitted_model.low.resize(states.cols());
  fitted_model.high.resize(states.cols());
  for (Index i = 0; i < states.cols(); ++i) {
    // Uses the extreme values unless they are outliers.
    const double low = ComputeQuantile(states.col(i), 0.02);
    const double high = ComputeQuantile(states.col(i), 0.98);
    fitted_model.low[i] = std::max(states.col(i).minCoeff(), low - (high - low) / 4);
    fitted_model.high[i] = std::min(states.col(i).maxCoeff(), high + (high - low) / 4);
  }
}

TransitionSample SampleStoredTransitions(const Transitions& transitions) {
  const std::vector<Index> rows = Subsample(transitions.size(), kMaxStoredSampleCount);
  TransitionSample sample{Matrix(transitions.state(0).size(), rows.size()),
                          Matrix(transitions.action(0).size(), rows.size()),
                          Matrix(transitions.state(0).size(), rows.size())};
  for (Index i = 0; i < sample.size(); ++i) {
    sample.states.col(i) = transitions.state(rows[i]);
    sample.actions.col(i) = transitions.action(rows[i]);
    sample.increments.col(i) = transitions.increment(rows[i]);
  }
  return sample;
}

}  // namespace

absl::StatusOr<FittedModel> FitDynamicsModel(const Spaces& spaces, const TransitionSource& source,
                                             const Progress& progress) {
  const absl::Time start_time = absl::Now();
  KLPLAN_TRY(const TrainingSet training_set, PrepareTrainingSet(spaces, source));
  const Transitions& transitions = training_set.sample;
  progress.Report("fitting");
  KLPLAN_TRY(const Regression regression, Regression::Create(spaces, transitions));
  FittedModel fitted_model;
  // Estimates the window half-width from the linear residuals and from the kernel residuals, and
  // uses the larger. The kernel can overfit measurement noise, and the linear model's bias can mask
  // it.
  const auto select_half_width = [&](const RidgeFit& fit) {
    const KernelMap mean = MakeMeanModel(regression, fit, fit.coefficients);
    return Residuals(spaces, transitions, regression, mean).SelectWindowHalfWidth();
  };
  std::vector<Window> windows = MakeWindows(transitions, 1);
  const bool has_runs =
      spaces.kernel.regulariser == 0 && std::ranges::any_of(windows, [&](const Window& w) {
        return transitions.continues(w.center_index);
      });
  int half_width_steps = has_runs ? select_half_width(FitLinear(regression, windows)) : 1;
  if (half_width_steps > 1) windows = MakeWindows(transitions, half_width_steps);
  KLPLAN_TRY(Selection selection, SelectModel(regression, transitions, windows, progress));
  const RidgeFit& tuned = selection.fit;
  if (const int kernel_half_width =
          has_runs && tuned.basis.size() > 0 ? select_half_width(tuned) : 1;
      kernel_half_width > half_width_steps) {
    half_width_steps = kernel_half_width;
    windows = MakeWindows(transitions, half_width_steps);
    KLPLAN_TRY(selection, SelectModel(regression, transitions, windows, progress));
  }

  // The last pass takes its robust weights from the tuned coefficients, and so inherits a third of
  // their sampling error. Where a pass is cheap, one more reweighting removes most of that.
  if (selection.windows.size() < windows.size() && tuned.basis.size() <= kMaxReweightedCentres) {
    NormalEquationsAccumulator reweighting(tuned, transitions.size(), progress);
    KLPLAN_CHECK(reweighting.Add(regression, windows));
    selection.fit.coefficients = tuned.Solve(reweighting.SumFolds());
  }
  NormalEquationsAccumulator accumulator(tuned, training_set.size, progress);
  KLPLAN_CHECK(training_set.source
                   ? accumulator.Add(regression, half_width_steps, training_set.source)
                   : accumulator.Add(regression, windows));
  NormalEquations sums = accumulator.SumFolds();
  const Matrix coefficients = tuned.Solve(sums);
  if (!coefficients.allFinite()) {
    return MakeFailedPreconditionError(
        "The fit is not finite. Look for wild numbers in the uploads.");
  }
  fitted_model.dynamics = {MakeMeanModel(regression, tuned, coefficients), {}, {}};
  fitted_model.linear_part =
      MakeMeanModel(regression, selection.linear, selection.linear.coefficients);
  for (int fold = 0; fold < kFoldCount; ++fold) {
    fitted_model.cross_validation_models.push_back(
        MakeMeanModel(regression, tuned, tuned.Solve(accumulator.SumFolds(fold))));
  }
  fitted_model.scales = regression.scales;
  fitted_model.basis = tuned.basis;
  fitted_model.penalties = tuned.penalties;
  // The maximum-likelihood noise variance for these ridges.
  const Vector explained = coefficients.cwiseProduct(sums.moments).colwise().sum();
  fitted_model.variances = ((sums.squares - explained) / accumulator.window_count).cwiseMax(1e-12);
  fitted_model.gram = std::move(sums.gram);

  const Residuals::Noise noise = Residuals(spaces, transitions, regression, fitted_model.dynamics)
                                     .EstimateNoise(half_width_steps);
  fitted_model.dynamics.noise = noise.state;
  fitted_model.dynamics.shape = noise.shape;
  fitted_model.action_noise = noise.action;
  FindRanges(spaces, transitions, fitted_model);

  fitted_model.sample = SampleStoredTransitions(transitions);

  ReportFit(spaces, transitions, regression, windows, selection, fitted_model);
  fitted_model.report.set_transitions(training_set.uploaded_count);
  fitted_model.report.set_outlier_share(noise.outlier_fraction);
  fitted_model.report.set_seconds(absl::ToDoubleSeconds(absl::Now() - start_time));
  return fitted_model;
}

}  // namespace klplan
