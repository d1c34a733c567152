#include "core/embedding/selection.h"

#include <algorithm>
#include <set>

#include "core/base/statistics.h"
#include "core/embedding/marginal_likelihood.h"
#include "core/embedding/multi_step_validator.h"
#include "core/embedding/robust.h"

namespace klplan {
namespace {

constexpr Index kMaxExactBasisRowCount = 100;  // Transitions that all become centres.
constexpr Index kDefaultMaxCentreCount = 800;
constexpr Index kClusterCount = 4;
constexpr double kWidthReductionFactor = 1.6;
constexpr double kMinCorrelatedError = 0.05;  // Of an increment.
constexpr double kMultiStepLossTolerance = 0.3;
constexpr double kMinMultiStepLossReduction = 0.02;
constexpr double kFineWidth = 0.3;
constexpr double kExactFitTolerance =
    2e-4;  // Errors below this fraction of an increment leave nothing to learn.

Index CountInputs(const Encoder& encoder) {
  return std::ssize(encoder.states) + std::ssize(encoder.actions);
}

bool HasFixedRegularization(const KernelOptions& options) { return options.regulariser > 0; }

// The states whose increments are not already exact, or `all`.
std::vector<Index> FindNonlinearOutputs(const Matrix& errors, bool all) {
  std::vector<Index> states;
  for (Index i = 0; i < errors.cols(); ++i) {
    if (all || ComputeQuantile(errors.col(i).cwiseAbs(), 0.995) > kExactFitTolerance)
      states.push_back(i);
  }
  return states;
}

// Powers of ten around the ridges that the evidence chose.
std::vector<double> MakeRidgeCandidates(const Vector& tuned) {
  std::set<Index> exponents;
  for (const double ridge : tuned) {
    const Index centre = std::clamp(std::lround(std::log10(ridge)), -9L, 2L);
    for (Index exponent = centre - 2; exponent <= centre + 1; ++exponent) {
      exponents.insert(exponent);
    }
  }
  std::vector<double> ridge_coefficients;
  ridge_coefficients.reserve(exponents.size());
  for (const Index exponent : exponents) ridge_coefficients.push_back(std::pow(10.0, exponent));
  return ridge_coefficients;
}

// Whether large residuals correlate with those of their neighbours, which noise would not.
bool HasSpatiallyCorrelatedResiduals(const Folds& folds, const Matrix& states,
                                     const Matrix& errors) {
  const Vector scales = ComputeErrorScales(errors);
  if (scales.maxCoeff() < kMinCorrelatedError) return false;
  Vector agreement = Vector::Zero(errors.cols());
  const std::vector<Index> probes = Subsample(states.rows(), 150);
  for (const Index probe : probes) {
    for (const Index neighbour : FindNeighbours(folds.windows, states, probe, 4)) {
      agreement += errors.row(probe).cwiseProduct(errors.row(neighbour)).cwiseSign().transpose();
    }
  }
  return (agreement.array() / (4.0 * static_cast<double>(probes.size())) > 0.2 &&
          scales.array() >= kMinCorrelatedError)
      .any();
}

// Among the states that use the kernel.
double GetMaxRidge(const RidgeFit& fit) {
  double max_ridge = 1e-11;
  for (const RidgeRegularization& penalty : fit.penalties) {
    if (penalty.kernel != kNoKernel) max_ridge = std::max(max_ridge, penalty.kernel);
  }
  return max_ridge;
}

class KernelSearch {
 public:
  KernelSearch(const Regression& regression, const Folds& folds, const RidgeFit& linear,
               Index windows, const Progress& progress)
      : regression_(regression),
        folds_(folds),
        nonlinear_outputs_(
            FindNonlinearOutputs(linear.errors, HasFixedRegularization(regression.spaces.kernel))),
        inputs_(CountInputs(regression.encoder)),
        robust_weights_(
            ComputeResidualWeights(linear.errors)
                .cwiseProduct(ComputeInitialWeights(folds.batch.linear, folds.batch.targets))),
        windows_(windows),
        progress_(progress) {}

  bool IsNeeded() const { return !nonlinear_outputs_.empty() && inputs_ > 0; }

  absl::StatusOr<RidgeFit> Run() const {
    const Index size = folds_.batch.size();
    const Index tuning_count = std::clamp<Index>(110 * inputs_ - 80, 200, 600);
    const KernelOptions& options = regression_.spaces.kernel;
    KernelHyperparameters hyperparameters =
        options.widths.empty()
            ? Tune(SubsampleDistinctWindows(regression_, folds_.windows, tuning_count),
                   kDefaultKernelWidth)
            : GetUserHyperparameters();
    if (options.regulariser > 0) return FitWithFixedRegularization(hyperparameters.kernel);
    KLPLAN_TRY(RidgeFit best, CrossValidateKernel(hyperparameters));
    if (size <= 2 * tuning_count || !options.widths.empty()) return best;

    // The full data can resolve detail that the tuning sample cannot, so narrower widths are tried.
    for (int attempt = 0; attempt < 4; ++attempt) {
      hyperparameters.kernel.inverse_length_scales *= kWidthReductionFactor;
      KLPLAN_TRY(RidgeFit narrower, CrossValidateKernel(hyperparameters));
      if (!HasSignificantlyLowerLoss(folds_, narrower, best)) break;
      best = std::move(narrower);
    }
    // Far finer detail shows only in a sample that is dense, so tune again on a few clusters.
    const Matrix states =
        folds_.batch.linear.middleCols(1, regression_.encoder.CountStateFeatures());
    if (!HasSpatiallyCorrelatedResiduals(folds_, states, best.errors)) return best;
    std::set<Index> clusters;
    for (const Index centre : Subsample(size, kClusterCount)) {
      for (const Index neighbour :
           FindNeighbours(folds_.windows, states, centre, tuning_count / kClusterCount)) {
        clusters.insert(neighbour);
      }
    }
    KLPLAN_TRY(RidgeFit finer,
               CrossValidateKernel(Tune({clusters.begin(), clusters.end()}, kFineWidth)));
    return HasSignificantlyLowerLoss(folds_, finer, best) ? finer : best;
  }

  // The best one-step fit can diverge over many steps, as when friction holds a joint against
  // gravity. Accepts narrower widths and larger ridges while they lower the multi-step loss.
  absl::Status TuneOnMultiStepError(const MultiStepValidator& validator, RidgeFit& fit) const {
    double min_loss = validator.steps() == 0 ? 0 : validator.ComputeLoss(fit);
    if (min_loss < kMultiStepLossTolerance) return absl::OkStatus();
    progress_.Report("fitting: trying the kernel on held-out runs");
    const auto accept_if_better = [&](RidgeFit candidate) {
      const double loss = validator.ComputeLoss(candidate);
      if (!(loss < (1 - kMinMultiStepLossReduction) * min_loss)) return false;
      min_loss = loss;
      fit = std::move(candidate);
      return true;
    };
    KernelHyperparameters hyperparameters{fit.basis.kernel, Vector::Ones(1),
                                          Vector::Constant(1, GetMaxRidge(fit))};
    for (int attempt = 0; attempt < 3 && regression_.spaces.kernel.widths.empty(); ++attempt) {
      hyperparameters.kernel.inverse_length_scales *= kWidthReductionFactor;
      KLPLAN_TRY(RidgeFit narrower, CrossValidateKernel(hyperparameters));
      if (!accept_if_better(std::move(narrower))) break;
    }
    for (int attempt = 0; attempt < 3 && !progress_.cancelled(); ++attempt) {
      if (!accept_if_better(
              CrossValidate(folds_, fit.basis, {10 * GetMaxRidge(fit)}, fit.robust_weights, 1)))
        break;
    }
    return progress_.CheckNotCancelled();
  }

 private:
  Matrix SampleCandidateCentres() const {
    const Matrix& steps = folds_.batch.step_inputs;
    return steps(Subsample(steps.rows(), kMaxCentres), Eigen::all);
  }

  // The ridges span all that could suit the user's widths.
  KernelHyperparameters GetUserHyperparameters() const {
    return {MakeUserKernel(regression_.encoder, regression_.spaces), Vector::Ones(3),
            Vector{{1e-7, 1e-3, 10}}};
  }

  // The thesis's theorem 4.2 unmodified. The Nystroem residual is far below the ridge.
  RidgeFit FitWithFixedRegularization(const Kernel& kernel) const {
    constexpr double kNoLinearPart = 1e30;
    const Batch& batch = folds_.batch;
    const double regulariser = regression_.spaces.kernel.regulariser;
    const double tolerance = std::clamp(1e-6 * regulariser, 1e-14, kMinNystroemTolerance);
    RidgeFit fit = FitWithRegularization(
        folds_,
        Basis::SelectCentres(SampleCandidateCentres(), kernel, tolerance,
                             windows_ <= kMaxCentres ? kMaxCentres : kDefaultMaxCentreCount),
        {batch.linear.cols(), kNoLinearPart, regulariser * static_cast<double>(batch.size())});
    for (RidgeRegularization& penalty : fit.penalties)
      penalty.kernel = regulariser * static_cast<double>(windows_);
    return fit;
  }

  KernelHyperparameters Tune(const std::vector<Index>& rows, double first_width) const {
    progress_.Report("fitting: tuning the kernel");
    std::vector<Window> chosen;
    chosen.reserve(rows.size());
    for (const Index i : rows) chosen.push_back(folds_.windows[i]);
    const Batch batch(regression_, chosen);
    return TuneKernel(regression_, batch, batch.targets(Eigen::all, nonlinear_outputs_),
                      robust_weights_(rows), first_width, progress_);
  }

  absl::StatusOr<RidgeFit> CrossValidateKernel(const KernelHyperparameters& hyperparameters) const {
    KLPLAN_CHECK(progress_.CheckNotCancelled());
    // The Nystroem tolerance: residual variance below the noise floor of the full data, or
    // negligible.
    const double noise_floor_factor = std::min(0.02, 5 / static_cast<double>(windows_));
    const Vector tolerances = (noise_floor_factor * hyperparameters.ridge_coefficients)
                                  .cwiseMax(kExactFitTolerance * kExactFitTolerance *
                                            hyperparameters.variances.cwiseInverse());
    const bool is_small_sample = folds_.batch.step_inputs.rows() <= kMaxExactBasisRowCount;
    Basis basis = Basis::SelectCentres(
        SampleCandidateCentres(), hyperparameters.kernel,
        is_small_sample
            ? kMinNystroemTolerance
            : std::clamp(tolerances.minCoeff(), kMinNystroemTolerance, kMaxNystroemTolerance),
        std::clamp<Index>(40 * inputs_ * inputs_, is_small_sample ? kMaxExactBasisRowCount : 0,
                          kDefaultMaxCentreCount));
    progress_.Report(fmt::format("fitting: cross-validating {} centres", basis.size()));
    return CrossValidate(folds_, std::move(basis),
                         MakeRidgeCandidates(hyperparameters.ridge_coefficients), robust_weights_,
                         2);
  }

  const Regression& regression_;
  const Folds& folds_;
  const std::vector<Index> nonlinear_outputs_;
  const Index inputs_;
  const Vector robust_weights_;
  const Index windows_;
  const Progress& progress_;
};

RidgeFit CrossValidateLinear(const Regression& regression, const Folds& folds) {
  return CrossValidate(folds, Basis::CreateLinear(regression.inputs.rows()), {},
                       ComputeInitialWeights(folds.batch.linear, folds.batch.targets), 8);
}

}  // namespace

RidgeFit FitLinear(const Regression& regression, const std::vector<Window>& windows) {
  return CrossValidateLinear(regression, Folds(regression, Subsample(windows, 8000)));
}

absl::StatusOr<Selection> SelectModel(const Regression& regression, const Transitions& transitions,
                                      const std::vector<Window>& windows,
                                      const Progress& progress) {
  // More inputs need more centres, and so make each window more expensive.
  const Folds folds(regression,
                    Subsample(windows, CountInputs(regression.encoder) <= 3 ? 32'000 : 12'000));
  const RidgeFit linear = CrossValidateLinear(regression, folds);
  const KernelSearch search(regression, folds, linear, std::ssize(windows), progress);
  if (!search.IsNeeded()) return Selection{linear, linear, folds.windows};
  KLPLAN_TRY(RidgeFit kernel, search.Run());
  if (HasFixedRegularization(regression.spaces.kernel))
    return Selection{kernel, linear, folds.windows};
  if (!HasSignificantlyLowerLoss(folds, kernel, linear))
    return Selection{linear, linear, folds.windows};
  KLPLAN_CHECK(
      search.TuneOnMultiStepError(MultiStepValidator(regression, transitions, windows), kernel));
  return Selection{kernel, linear, folds.windows};
}

}  // namespace klplan
