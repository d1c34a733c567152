#include "core/methods/forecast.h"

#include <numbers>

#include "core/methods/trajectory_optimization.h"
#include "core/simulation/rollouts.h"

namespace klplan {
namespace {

constexpr int kMaxForecastSteps = 10'000;  // In steps.
constexpr int kForecastRolloutCount = 1000;
constexpr int kMaxForecastTimeCount = 200;

struct ForecastInterval {
  BoundedVector start;
  int first_step = 0;
  int steps = 0;
};

absl::StatusOr<ForecastInterval> ReadForecastInterval(const Problem& problem,
                                                      const v1::ForecastRequest& request) {
  const double dt = problem.spaces.dt;
  const int horizon = problem.task.horizon;
  KLPLAN_TRY(BoundedVector start, problem.spaces.state.Read(request.state()));
  problem.spaces.state.Wrap(start);
  const double first_step = horizon > 0 ? std::round(request.time() / dt) : 0;
  if (horizon > 0 && !(first_step >= 0 && first_step < horizon)) {
    return MakeInvalidArgumentError("time is {}, but must lie within the horizon of {} s.",
                                    request.time(), horizon * dt);
  }
  double steps = request.has_steps() ? request.steps() : std::round(request.seconds() / dt);
  if (request.length_case() == v1::ForecastRequest::LENGTH_NOT_SET) {
    if (horizon == 0 && !problem.task.can_exit())
      return MakeInvalidArgumentError(
          "This task never ends, so say how many seconds to look ahead.");
    steps = horizon > 0 ? horizon : kMaxForecastSteps;
  }
  if (horizon > 0) steps = std::min(steps, horizon - first_step);
  if (!(steps >= 1 && steps <= kMaxForecastSteps)) {
    return MakeInvalidArgumentError(
        "A forecast takes 1 to {} steps of dt, and this one would take {}.", kMaxForecastSteps,
        steps);
  }
  return ForecastInterval{start, static_cast<int>(first_step), static_cast<int>(steps)};
}

// An angle's mean is the direction of the mean of its points on the circle.
void AddMeanAndDeviation(const StateAxis& axis, const Vector& values,
                         v1::Distribution& distribution) {
  const double angular_scale = 2 * std::numbers::pi / axis.width();
  const Eigen::ArrayXd angles = angular_scale * values;
  const double mean =
      axis.periodic
          ? axis.Wrap(std::atan2(angles.sin().mean(), angles.cos().mean()) / angular_scale)
          : values.mean();
  distribution.add_names(axis.name);
  distribution.add_means(mean);
  distribution.add_deviations(std::sqrt(
      values
          .unaryExpr([&](double value) { return std::pow(axis.ComputeDifference(mean, value), 2); })
          .mean()));
}

}  // namespace

absl::StatusOr<v1::Trajectory> ComputeMostProbableTrajectory(const Policy& policy,
                                                             const v1::ForecastRequest& request,
                                                             const Progress& progress) {
  const Spaces& spaces = policy.problem->spaces;
  KLPLAN_TRY(const ForecastInterval interval, ReadForecastInterval(*policy.problem, request));
  StateTrajectory path =
      SimulateNoiseFree(policy, interval.start, interval.first_step, interval.steps);
  if (policy.problem->task.spec.kl_control_cost())
    KLPLAN_CHECK(OptimizeMostProbableTrajectory(policy, interval.steps, path, progress));
  if (!std::isfinite(path.cost))
    return MakeFailedPreconditionError("The cost is not finite along the trajectory from {}.",
                                       spaces.state.Describe(interval.start));
  v1::Trajectory trajectory;
  for (const auto& names : {spaces.state.GetNames(), spaces.action.GetNames()}) {
    for (const std::string& name : names) trajectory.add_names(name);
  }
  path.actions.push_back(policy.GetActionLimits().GetSafeAction());
  for (int i = 0; i < std::ssize(path.states); ++i) {
    spaces.state.Wrap(path.states[i]);
    for (const BoundedVector& part : {path.states[i], path.actions[i]})
      trajectory.mutable_numbers()->Add(part.begin(), part.end());
    trajectory.add_times((interval.first_step + i) * spaces.dt);
  }
  trajectory.set_cost(path.cost);
  return trajectory;
}

absl::StatusOr<std::vector<v1::Distribution>> ForecastDistributions(
    const Policy& policy, const v1::ForecastRequest& request, const Progress& progress) {
  const Spaces& spaces = policy.problem->spaces;
  KLPLAN_TRY(const ForecastInterval interval, ReadForecastInterval(*policy.problem, request));
  RolloutOptions options{.initial_states = std::vector(kForecastRolloutCount / 20, interval.start),
                         .control_step_count = interval.steps,
                         .first_step = interval.first_step,
                         .state_sample_count = interval.steps + 1};
  if (request.length_case() == v1::ForecastRequest::LENGTH_NOT_SET &&
      policy.problem->task.horizon == 0) {
    // Pilot rollouts estimate the time to termination.
    KLPLAN_TRY(const RolloutResults pilot_runs, SimulateRollouts(policy, options, progress));
    options.control_step_count =
        static_cast<int>(std::ranges::max_element(pilot_runs, {}, [](const RolloutResult& run) {
                           return run.states.size();
                         })->states.size());
  }
  options.initial_states.resize(kForecastRolloutCount, interval.start);
  options.state_sample_count = kMaxForecastTimeCount + 1;
  KLPLAN_TRY(const RolloutResults runs, SimulateRollouts(policy, options, progress));
  std::vector<v1::Distribution> distributions;
  Matrix states(kForecastRolloutCount, spaces.state.size());
  for (int sample_index = 0, step = 0; step < options.control_step_count; ++sample_index) {
    step = std::min(sample_index * options.GetSampleInterval(), options.control_step_count);
    for (int i = 0; i < kForecastRolloutCount; ++i)
      states.row(i) = sample_index < std::ssize(runs[i].states) ? runs[i].states[sample_index]
                                                                : runs[i].final_state;
    v1::Distribution& distribution = distributions.emplace_back();
    distribution.set_time((interval.first_step + step) * spaces.dt);
    for (int i = 0; i < spaces.state.size(); ++i)
      AddMeanAndDeviation(spaces.state.axes[i], states.col(i), distribution);
  }
  return distributions;
}

}  // namespace klplan
