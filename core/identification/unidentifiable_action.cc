// An action's excitation is the part of it that the states and the other actions do not determine.
// Only that part separates the action's effect from theirs.
#include "core/base/statistics.h"
#include "core/embedding/delay.h"
#include "core/identification/auxiliary_regression.h"

namespace klplan {
namespace {

constexpr Index kNeighbourCandidateCount = 3000;
constexpr Index kExcitationProbeCount = 1000;
constexpr Index kScreeningProbeCount = 100;
// Excitations are fractions of the action's standard deviation. This much needs no further test.
constexpr double kAmpleExcitation = 0.55;
// This much suffices even if no effect shows, unless it is sensor noise.
constexpr double kSufficientExcitation = 0.3;
// Less than this is within the error of the local regression.
constexpr double kMinExcitation = 0.01;
// That error is larger at the few rows where a feedback law saturates or switches.
constexpr double kMaxSwitchingError = 0.08;
constexpr int kEffectHalfWidth = 8;
constexpr Index kEffectWindowCount = 12000;
constexpr Index kMinEffectWindowCount = 60;
constexpr double kMinEffectZScore = 4;
// The largest effect is at least this many standard errors of the least certain one.
constexpr double kMinEffectToErrorRatio = 3;
// An effect below this fraction of a typical increment is negligible.
constexpr double kNegligibleEffect = 0.05;

// The leave-one-block-out errors of a local linear regression of input `feature` on the others.
Vector ComputeExcitation(const DiagnosticInputs& inputs, Index feature, Index probe_count) {
  const std::vector<Window> rows =
      Subsample(MakeWindows(inputs.transitions, 1), kNeighbourCandidateCount);
  Matrix points = Batch(inputs.regression, rows).step_inputs;
  const Vector values = points.col(feature);
  points.col(feature).setZero();
  const std::vector<Index> probes = Subsample(points.rows(), probe_count);
  Vector errors(std::ssize(probes));
  for (Index i = 0; i < errors.size(); ++i) {
    const std::vector<Index> neighbours =
        FindNeighbours(rows, points, probes[i], 4 * points.cols() + 4);
    Matrix offsets = points(neighbours, Eigen::all).rowwise() - points.row(probes[i]);
    offsets /= std::max(offsets.norm(), 1e-12);
    offsets.col(feature).setOnes();  // The intercept, which is the prediction at the probe.
    const NormalEquations sums(offsets, Vector(values(neighbours)), Vector::Ones(offsets.rows()));
    const double prediction =
        RidgeRegularization{.kernel = 1e-7}.Solve(sums.gram, sums.moments)(feature, 0);
    errors[i] = values[probes[i]] - std::clamp(prediction, values.minCoeff(), values.maxCoeff());
  }
  return errors;
}

// The regression of each state's increment on an action, with the other inputs partialled out.
struct PartialEffect {
  // Whether `net_correlations` show an effect that is significant, and larger than the uncertainty
  // of the effect on any state.
  bool IsDetermined(const Eigen::ArrayXd& net_correlations) const {
    const double threshold = std::min(kMinEffectZScore * correlation_error, 0.9);
    return (net_correlations > threshold &&
            net_correlations * effect_scales > kMinEffectToErrorRatio * max_effect_error)
        .any();
  }

  Eigen::ArrayXd correlations;
  Eigen::ArrayXd previous_correlations;  // With the increment of the step before. Zero if unknown.
  Eigen::ArrayXd effect_scales;  // The effect of one standard deviation, per unit of correlation.
  double correlation_error = 0;  // The standard error of a correlation near zero.
  double max_effect_error = 0;
  double excitation = 0;
};

PartialEffect EstimatePartialEffect(const DiagnosticInputs& inputs, Index feature,
                                    const std::vector<Window>& windows) {
  const Batch batch(inputs.regression, windows);
  const Index state_count = batch.targets.cols();
  Matrix previous_targets = Matrix::Zero(batch.size(), state_count);
  for (Index i = 0; i < batch.size(); ++i) {
    if (!inputs.transitions.continues(windows[i].first)) continue;
    previous_targets.row(i) = inputs.regression.targets.col(windows[i].first - 1);
  }
  Matrix other_inputs = batch.linear;
  other_inputs.col(1 + feature).setZero();
  const Matrix terms =
      JoinColumns({ComputeStateTerms(inputs.regression, windows, inputs.selection.fit.basis),
                   other_inputs.rightCols(std::ssize(inputs.regression.encoder.actions))});
  const Matrix covariance = ComputePartialCovariance(
      terms, JoinColumns({batch.targets, previous_targets, batch.linear.col(1 + feature)}),
      state_count);
  const Eigen::ArrayXd deviations = covariance.diagonal().cwiseSqrt().cwiseMax(1e-6);
  const double excitation = deviations[2 * state_count];
  const Eigen::ArrayXd correlations =
      covariance.col(2 * state_count).array() / (deviations * excitation);
  // Overlapping windows are worth half as many independent ones.
  const double sample_size = std::max(1.0, static_cast<double>(batch.size() - terms.cols()) /
                                               (windows.front().half_width_steps > 1 ? 2 : 1));
  PartialEffect effect{.correlations = correlations.head(state_count),
                       .previous_correlations = correlations.segment(state_count, state_count),
                       .effect_scales = deviations.head(state_count) / excitation,
                       .correlation_error = 1 / std::sqrt(sample_size),
                       .excitation = excitation};
  effect.max_effect_error =
      effect.correlation_error *
      (effect.effect_scales * (1 - effect.correlations.square()).max(0).sqrt()).maxCoeff();
  return effect;
}

std::vector<Window> SampleCompleteWindows(const Transitions& transitions, int half_width) {
  std::vector<Window> windows = MakeWindows(transitions, half_width);
  std::erase_if(windows, [&](const Window& window) {
    return window.last - window.first < Index{2} * (half_width - 1);
  });
  return Subsample(windows, kEffectWindowCount);
}

// Whether the data determines the action's effect, or bounds it to a negligible one.
//
// Under feedback, noise in the logged state looks like excitation, and correlates with the next
// increment. Unlike a real effect, it correlates equally and oppositely with the previous
// increment, and its correlation falls as 1 / half-width under averaging.
bool IsEffectDetermined(const DiagnosticInputs& inputs, Index feature, double excitation) {
  constexpr double kNoiseMargin = 1.5;
  const PartialEffect single =
      EstimatePartialEffect(inputs, feature, SampleCompleteWindows(inputs.transitions, 1));
  const Eigen::ArrayXd magnitudes = single.correlations.abs();
  const Eigen::ArrayXd opposed =
      (-single.correlations.sign() * single.previous_correlations).max(0);
  if (single.IsDetermined(magnitudes - kNoiseMargin * opposed)) return true;

  Index strongest = 0;
  const bool is_significant =
      magnitudes.maxCoeff(&strongest) > kMinEffectZScore * single.correlation_error;
  const bool is_sensor_noise = is_significant &&
                               kNoiseMargin * opposed[strongest] > magnitudes[strongest] &&
                               opposed[strongest] < kNoiseMargin * magnitudes[strongest];
  if (std::min(excitation, single.excitation) >
      (is_sensor_noise ? kAmpleExcitation : kSufficientExcitation))
    return true;
  if (!is_significant && kMinEffectZScore * single.max_effect_error < kNegligibleEffect)
    return true;

  const std::vector<Window> windows = SampleCompleteWindows(inputs.transitions, kEffectHalfWidth);
  if (std::ssize(windows) < kMinEffectWindowCount) {
    return !is_sensor_noise && single.IsDetermined(magnitudes);
  }
  const PartialEffect averaged = EstimatePartialEffect(inputs, feature, windows);
  return averaged.IsDetermined(averaged.correlations.abs() -
                               kNoiseMargin * magnitudes / kEffectHalfWidth);
}

}  // namespace

Defect FindUnidentifiableAction(const DiagnosticInputs& inputs) {
  const Encoder& encoder = inputs.regression.encoder;
  Index next_feature = encoder.CountStateFeatures();
  for (const Input& action : encoder.actions) {
    const Index feature = next_feature++;
    if (ComputeRobustDeviation(ComputeExcitation(inputs, feature, kScreeningProbeCount)) >
        kAmpleExcitation) {
      continue;
    }
    const Vector errors = ComputeExcitation(inputs, feature, kExcitationProbeCount);
    const double excitation = errors.norm() / std::sqrt(errors.size());
    const bool is_deterministic =
        ComputeRobustDeviation(errors) < kMinExcitation && excitation < kMaxSwitchingError;
    if (!is_deterministic && IsEffectDetermined(inputs, feature, excitation)) continue;
    return fmt::format(
        "The effect of action \"{}\" is not identifiable: it follows the state{} so closely, as "
        "under one feedback controller, that the data cannot separate their effects. Upload "
        "logs with excitation: add a random signal to that action, or change the set point. If "
        "its effect is known, give it `drives` in the model.",
        inputs.spaces.action.axes[action.index].name,
        encoder.actions.size() > 1 ? " or the other actions" : "");
  }
  return std::nullopt;
}

}  // namespace klplan
