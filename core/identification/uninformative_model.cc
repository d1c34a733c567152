#include "core/base/statistics.h"
#include "core/embedding/robust.h"
#include "core/identification/diagnostics.h"

namespace klplan {
namespace {

// The model's error is at most this fraction of a baseline's, or else significantly lower.
constexpr double kInformativeErrorRatio = 0.7;
constexpr double kMinInformativeZScore = 3;

bool HasLowerError(const Vector& errors, const Vector& baseline_errors) {
  const Vector scale = ComputeErrorScales(baseline_errors);
  if (ComputeWinsorizedRms(errors) <
      kInformativeErrorRatio * ComputeWinsorizedRms(baseline_errors)) {
    return true;
  }
  const Eigen::ArrayXd gains =
      ComputeStudentLoss(baseline_errors, scale) - ComputeStudentLoss(errors, scale);
  return gains.sum() > kMinInformativeZScore * std::sqrt((gains - gains.mean()).square().sum());
}

// The errors of predicting the mean successor, whatever the state: all that can be learned from
// rows in random order.
Vector ComputeMeanSuccessorErrors(const DiagnosticInputs& inputs, int state) {
  const std::vector<Window>& windows = inputs.selection.windows;
  const StateAxis& axis = inputs.spaces.state.axes[state];
  Vector successors(std::ssize(windows));
  for (Index i = 0; i < successors.size(); ++i) {
    successors[i] = inputs.transitions.state(windows[i].center_index)[state] +
                    inputs.transitions.increment(windows[i].center_index)[state];
  }
  double mean = ComputeWinsorizedMoments(successors).mean;
  if (axis.periodic) {
    const double radians_per_unit = 2 * std::numbers::pi / axis.width();
    const Eigen::ArrayXd angles = radians_per_unit * successors;
    mean = std::atan2(angles.sin().sum(), angles.cos().sum()) / radians_per_unit;
  }
  for (double& successor : successors) successor = axis.ComputeDifference(mean, successor);
  return successors / inputs.regression.scales[state];
}

}  // namespace

Defect FindUninformativeModel(const DiagnosticInputs& inputs) {
  const Batch batch(inputs.regression, inputs.selection.windows);
  // With `drives`, a constant drift is a complete model.
  const bool has_drives = !KnownInputModel(inputs.spaces).empty();
  const bool is_averaged = inputs.windows.front().half_width_steps > 1;
  for (int i = 0; i < inputs.spaces.state.size(); ++i) {
    const Vector errors = inputs.selection.fit.errors.col(i);
    const Vector mean_increment_errors =
        (batch.targets.col(i).array() - ComputeWinsorizedMoments(batch.targets.col(i)).mean) *
        batch.precision.array().sqrt();
    if ((has_drives || HasLowerError(errors, mean_increment_errors)) &&
        (is_averaged || HasLowerError(errors, ComputeMeanSuccessorErrors(inputs, i)))) {
      return std::nullopt;
    }
  }
  return fmt::format(
      "The model explains nothing: on held-out data, the state and the action do not help to "
      "predict the next value of any state ({} transitions). Check that a log's rows are in time "
      "order, that a table of transitions has `next_` columns, and that `dt` ({} s) and the "
      "columns are right. If they are, upload more data with larger actions.",
      inputs.transitions.size(), inputs.spaces.dt);
}

}  // namespace klplan
