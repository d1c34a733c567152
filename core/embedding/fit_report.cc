#include "core/embedding/fit_report.h"

#include "core/embedding/delay.h"
#include "core/embedding/multi_step_validator.h"
#include "core/embedding/robust.h"
#include "core/embedding/validation.h"
#include "core/identification/diagnostics.h"

namespace klplan {
namespace {

void WarnOfUnmarkedAngles(const Spaces& spaces, const Transitions& transitions,
                          FittedModel& fitted_model) {
  for (int i = 0; i < spaces.state.size(); ++i) {
    const double data_range = fitted_model.high[i] - fitted_model.low[i];
    if (spaces.state.axes[i].periodic) continue;
    Index jump_count = 0;
    Index large_step_count = 0;  // A state that often crosses much of its range is merely fast.
    for (Index row = 0; row < transitions.size(); ++row) {
      const double fraction = std::abs(transitions.increment(row)[i]) / data_range;
      if (std::abs(fraction - 1) < 0.1) ++jump_count;
      if (std::abs(fraction - 0.5) < 0.2) ++large_step_count;
    }
    if (jump_count >= 2 + large_step_count) {
      fitted_model.report.add_warnings(
          fmt::format("\"{}\" jumps across its whole range {} times. If it is an angle, mark it "
                      "`periodic: true`.",
                      spaces.state.axes[i].name, jump_count));
    }
  }
}

void ReportOneStep(const Spaces& spaces, const Selection& selection, FittedModel& fitted_model) {
  const auto size = [&](const Matrix& errors, int i) {
    return ComputeWinsorizedRms(errors.col(i)) * fitted_model.scales[i];
  };
  for (int i = 0; i < spaces.state.size(); ++i) {
    v1::StateFit& state = *fitted_model.report.add_states();
    state.set_name(spaces.state.axes[i].name);
    state.set_noise(std::sqrt(fitted_model.dynamics.noise(i, i)));
    state.set_held_out_error(size(selection.fit.errors, i));
    state.set_linear_error(size(selection.linear.errors, i));
  }
  fitted_model.report.set_score(
      ComputeEmbeddingScore(selection.fit.errors, fitted_model.ComputeScaledNoise()));
}

void WarnOfDelay(const Spaces& spaces, v1::FitReport& report) {
  if (report.extra_delay() == 0) return;
  report.add_warnings(
      fmt::format("The actions seem to act {:.3g} s later than the model says. Try `delay: {:.3g}` "
                  "in the model, or --delay on an upload.",
                  report.extra_delay(), spaces.delay + report.extra_delay()));
}

}  // namespace

void ReportFit(const Spaces& spaces, const Transitions& transitions, const Regression& regression,
               const std::vector<Window>& windows, const Selection& selection,
               FittedModel& fitted_model) {
  v1::FitReport& report = fitted_model.report;
  const Basis& basis = selection.fit.basis;
  report.set_centres(basis.size());
  report.set_exact(basis.size() == 0 || (transitions.size() <= kMaxCentres &&
                                         basis.max_residual_variance <= kMinNystroemTolerance));
  report.set_window_steps(2 * windows.front().half_width_steps - 1);
  report.set_noise_varies(fitted_model.dynamics.shape.varies());
  if (basis.size() > 0) {
    for (const double width : GetKernelWidths(regression.encoder, spaces, basis.kernel))
      report.add_widths(width);
  }
  ReportOneStep(spaces, selection, fitted_model);
  if (const MultiStepValidator validator(regression, transitions, windows); validator.steps() > 0) {
    report.set_horizon_seconds(validator.steps() * spaces.dt);
    const Vector fitted = ComputeColumnRms(validator.ComputeErrors(selection.fit));
    const Vector linear = ComputeColumnRms(validator.ComputeErrors(selection.linear));
    for (int i = 0; i < spaces.state.size(); ++i) {
      report.mutable_states(i)->set_multi_step_error(fitted[i]);
      report.mutable_states(i)->set_linear_multi_step_error(linear[i]);
    }
    report.set_extra_delay(EstimateInputDelay(regression, transitions, windows, basis) * spaces.dt);
  }
  if (const Defect defect =
          FindControlDefect({spaces, transitions, regression, windows, selection, fitted_model})) {
    fitted_model.control_defect = *defect;
    report.add_warnings(*defect);
  } else {
    WarnOfDelay(spaces, report);  // Any of the defects can look like a delay.
  }
  WarnOfUnmarkedAngles(spaces, transitions, fitted_model);
}

}  // namespace klplan
