#include "core/base/statistics.h"
#include "core/embedding/delay.h"
#include "core/identification/auxiliary_regression.h"

namespace klplan {
namespace {

constexpr Index kHistoryWindowCount = 3000;
constexpr Index kMinHistoryWindowCount = 100;
// Longer windows average out more of the sensor noise in an earlier increment.
constexpr std::array kHistoryHalfWidths = {1, 2, 4};
// An error below this fraction of a typical increment is left to feedback.
constexpr double kMinHistoryError = 0.3;
// Under a delay of less than two steps, a policy tolerates a larger error.
constexpr double kMinShortDelayError = 0.6;
// The history must explain 64% of the error's variance. Under sensor noise it explains 25%.
constexpr double kMaxHistoryErrorRatio = 0.6;

// The model's errors on windows, and what the steps before those windows explain of them.
class HistoryTest {
 public:
  HistoryTest(const DiagnosticInputs& inputs, std::vector<Window> windows, Index delay_steps)
      : windows_(std::move(windows)),
        previous_windows_(ShiftWindows(windows_, 2 * windows_.front().half_width_steps - 1)),
        current_(inputs.regression, windows_),
        previous_(inputs.regression, previous_windows_),
        predictions_(PredictHeldOut(inputs, windows_)),
        previous_predictions_(PredictHeldOut(inputs, previous_windows_)),
        action_count_(std::ssize(inputs.regression.encoder.actions)),
        delayed_actions_(current_.size(), 0) {
    for (Index steps = std::max<Index>(1, delay_steps - 1); steps <= delay_steps; ++steps) {
      const Batch delayed(inputs.regression, ShiftWindows(windows_, steps));
      delayed_actions_ = JoinColumns({delayed_actions_, delayed.linear.rightCols(action_count_)});
    }
  }

  double ComputeModelError(int state) const {
    return ComputeError(state, Matrix(current_.size(), 0));
  }
  double ComputeErrorWithDelay(int state) const { return ComputeError(state, delayed_actions_); }
  double ComputeErrorWithRate(int state) const {
    return ComputeError(state, JoinColumns({delayed_actions_, previous_.targets.col(state),
                                            previous_predictions_.col(state),
                                            previous_.linear.rightCols(action_count_)}));
  }

  // Whether the increment persists, and accumulates the action's effect. It also persists under a
  // slow disturbance, but there a step in the action changes it once, by the predicted amount: the
  // coefficients of the current and the previous prediction are near 1 and -1.
  bool HasSecondOrderResponse(int state) const {
    const Index state_term_count = current_.linear.cols() - action_count_;
    const Vector coefficients =
        FitAuxiliary(
            windows_,
            JoinColumns({predictions_.col(state), previous_predictions_.col(state),
                         previous_.targets.col(state), current_.linear.leftCols(state_term_count)}),
            current_.targets.col(state))
            .coefficients;
    const bool is_disturbance = coefficients[0] > 0.5 && coefficients[1] < -coefficients[0] / 2;
    return coefficients[2] > 0.5 && !is_disturbance;
  }

  double ComputeIncrementSize(int state) const {
    return ComputeWinsorizedRms(current_.targets.col(state));
  }

 private:
  double ComputeError(int state, const Matrix& history_terms) const {
    return FitAuxiliary(windows_,
                        JoinColumns({current_.linear, predictions_.col(state), history_terms}),
                        current_.targets.col(state))
        .held_out_error;
  }

  std::vector<Window> windows_;
  std::vector<Window> previous_windows_;
  Batch current_;
  Batch previous_;
  Matrix predictions_;
  Matrix previous_predictions_;
  Index action_count_;
  Matrix delayed_actions_;
};

// Whether the model neither has the state's rate, nor declares the state to be a rate.
bool LacksRate(const StateSpace& space, int state) {
  return space.axes[state].rate_of < 0 &&
         !std::ranges::contains(space.axes, state, &StateAxis::rate_of);
}

}  // namespace

Defect FindMissingStateOrDelay(const DiagnosticInputs& inputs) {
  const Spaces& spaces = inputs.spaces;
  const v1::FitReport& report = inputs.fitted_model.report;
  if (report.horizon_seconds() == 0 || inputs.regression.encoder.actions.empty() ||
      GetMaxHeldOutError(inputs.fitted_model) < kMinHistoryError) {
    return std::nullopt;
  }
  const auto delay_steps = static_cast<Index>(std::ceil(report.extra_delay() / spaces.dt - 1e-9));
  Defect delay_defect;
  for (const int half_width : kHistoryHalfWidths) {
    std::vector<Window> windows = Subsample(
        SelectWindowsWithHistory(inputs.transitions, MakeWindows(inputs.transitions, half_width),
                                 std::max<Index>(2 * half_width - 1, delay_steps)),
        kHistoryWindowCount);
    if (std::ssize(windows) < kMinHistoryWindowCount) break;
    const HistoryTest test(inputs, std::move(windows), delay_steps);
    bool has_large_error = false;
    for (int state = 0; state < spaces.state.size(); ++state) {
      const std::string& name = spaces.state.axes[state].name;
      const double error = test.ComputeModelError(state);
      const double increment_size = test.ComputeIncrementSize(state);
      const double min_error = kMinHistoryError * increment_size;
      if (error <= min_error) continue;
      has_large_error = true;
      const double delay_error = test.ComputeErrorWithDelay(state);
      const double rate_error = test.ComputeErrorWithRate(state);
      if (LacksRate(spaces.state, state) && delay_error > min_error &&
          rate_error < kMaxHistoryErrorRatio * delay_error && test.HasSecondOrderResponse(state)) {
        return fmt::format(
            "The model lacks a state: the rate of \"{0}\". The error in predicting \"{0}\" is "
            "{1:.2g} times smaller given its previous change. Add `{{name: {0}_rate, rate_of: "
            "{0}}}` to the model's `state`; the logs need no column for it.",
            name, error / rate_error);
      }
      // Under feedback, the actions within a window reveal its increments, whatever the delay.
      const bool precedes_window = delay_steps >= 2 * half_width - 1;
      if (!delay_defect && precedes_window && delay_error < kMaxHistoryErrorRatio * error &&
          (report.extra_delay() >= 2 * spaces.dt || error > kMinShortDelayError * increment_size)) {
        delay_defect = fmt::format(
            "The actions take effect {:.3g} s later than the model's `delay` ({:.3g} s): the error "
            "in predicting \"{}\" is {:.2g} times smaller with that delay. Set `delay: {:.3g}` in "
            "the model.",
            report.extra_delay(), spaces.delay, name, error / delay_error,
            spaces.delay + report.extra_delay());
      }
    }
    if (!has_large_error) break;
  }
  return delay_defect;
}

}  // namespace klplan
