#include "client/report/rollout.h"

#include "core/base/statistics.h"
#include "core/simulation/closed_loop.h"

namespace klplan {
namespace {

constexpr int kInitialStateCandidateCount = 64;
constexpr double kMaxRolloutStepCount = 100'000;
constexpr size_t kMaxPlottedStepCount = 1500;
constexpr double kConvergenceTolerance = 0.005;  // As a fraction of each range.

}  // namespace

BoundedVector SelectInitialState(Controller& controller) {
  const StateSpace& space = controller.spaces().state;
  std::vector<std::pair<double, BoundedVector>> candidates;
  for (int i = 0; i < kInitialStateCandidateCount; ++i) {
    const BoundedVector state =
        space.MapFromUnitCube(GetLowDiscrepancyPoint(i, space.size()).array() / 2 + 0.25);
    const ControlOutput control_output = controller.ComputeAction(state);
    if (control_output.action_status <= ActionStatus::kOutsideData)
      candidates.emplace_back(control_output.cost_to_go, state);
  }
  if (candidates.empty()) return space.MapFromUnitCube(GetLowDiscrepancyPoint(0, space.size()));
  const auto [best, worst] =
      std::ranges::minmax(candidates, {}, &std::pair<double, BoundedVector>::first);
  return candidates.front().first > (best.first + worst.first) / 2 ? candidates.front().second
                                                                   : worst.second;
}

std::vector<PlottedStep> SimulatePlottedRollout(const Policy& policy, const BoundedVector& start,
                                                double seconds) {
  const Spaces& spaces = policy.problem->spaces;
  const int last_step =
      static_cast<int>(std::clamp(std::ceil(seconds / spaces.dt), 1.0, kMaxRolloutStepCount));
  std::vector<PlottedStep> steps;
  ClosedLoop loop(policy);
  loop.Reset(start);
  for (bool is_running = true; is_running && std::ssize(steps) <= last_step;) {
    PlottedStep& plotted = steps.emplace_back(loop.step() * spaces.dt, loop.state());
    const ControlStep step = loop.Advance();
    plotted.control_output = step.control_output;
    // The state at which the task ends is drawn too, with the answer that says so.
    is_running = step.control_output.action_status < ActionStatus::kTerminal &&
                 step.termination < TerminationReason::kOutOfRange;
  }
  size_t transient_step_count = steps.size();
  const BoundedVector tolerance = kConvergenceTolerance * spaces.state.GetWidths();
  while (transient_step_count > 0 &&
         ((steps[transient_step_count - 1].state - steps.back().state).array().abs() <
          tolerance.array())
             .all()) {
    --transient_step_count;
  }
  if (transient_step_count > 0)
    steps.resize(std::min(steps.size(), transient_step_count + transient_step_count / 2 + 10));

  std::vector<PlottedStep> plotted;
  const size_t stride = 1 + steps.size() / kMaxPlottedStepCount;
  for (size_t i = 0; i + 1 < steps.size(); i += stride) plotted.push_back(steps[i]);
  plotted.push_back(steps.back());
  return plotted;
}

}  // namespace klplan
