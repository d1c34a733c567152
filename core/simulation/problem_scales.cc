#include "core/simulation/problem_scales.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/policy/step_evaluator.h"

namespace klplan {
namespace {

constexpr int kScaleProbeCount = 256;
constexpr int kWrapProbeCount = 32;
// Bounds the length of rollouts where the time scales differ widely.
constexpr double kMaxTimeScaleRatio = 30;
// A state that is this much slower than the fastest is a constant, such as a set point.
constexpr double kConstantStateSpeedRatio = 1e-4;

// `spreads` are those of the running cost and of the final cost.
absl::Status CheckCostIsPeriodic(const Problem& problem, StepEvaluator& step_evaluator,
                                 const Eigen::Array2d& spreads) {
  const StateSpace& space = problem.domain;
  const auto evaluate_costs = [&](const BoundedVector& state) {
    return Eigen::Array2d(
        step_evaluator.EvaluateRunningCost(state, problem.spaces.action.GetSafeAction()),
        step_evaluator.costs().EvaluateFinalCost(state));
  };
  for (int i = 0; i < space.size(); ++i) {
    const StateAxis& axis = space.axes[i];
    for (int probe = 0; axis.periodic && probe < kWrapProbeCount; ++probe) {
      BoundedVector state = GetProbeState(space, probe);
      state[i] = axis.min + 1e-9 * axis.width();
      const Eigen::Array2d low = evaluate_costs(state);
      state[i] = axis.max - 1e-9 * axis.width();
      const Eigen::Array2d high = evaluate_costs(state);
      if (Index worse = 0;
          ((high - low).abs() - 0.01 * spreads - 1e-6 * high.abs()).maxCoeff(&worse) > 0) {
        return MakeInvalidArgumentError(
            "The cost jumps from {:.4g} to {:.4g} where the angle \"{}\" wraps from {:.4g} to "
            "{:.4g}. Write it with cos({} - goal) or wrap({} - goal).",
            high[worse], low[worse], axis.name, axis.max, axis.min, axis.name, axis.name);
      }
    }
  }
  return absl::OkStatus();
}

double EstimateTraversalSteps(const Problem& problem, const Matrix& speeds) {
  Vector typical = speeds.cwiseAbs2().rowwise().mean().cwiseSqrt();
  typical +=
      problem.dynamics.noise.diagonal().cwiseQuotient(problem.domain.GetWidths().cwiseAbs2());
  const double fastest = typical.maxCoeff();
  double slowest = fastest;
  for (const double speed : typical) {
    if (speed > kConstantStateSpeedRatio * fastest) slowest = std::min(slowest, speed);
  }
  return std::clamp(1 / std::max(slowest, fastest / kMaxTimeScaleRatio), 4.0, 1e6);
}

}  // namespace

BoundedVector GetProbeState(const StateSpace& space, int index) {
  return space.MapFromUnitCube(GetLowDiscrepancyPoint(index, space.size()));
}

double ComputeCostSpread(const Vector& costs) {
  const double bulk = ComputeQuantile(costs, 0.9) - costs.minCoeff();
  return bulk > 0 ? bulk : costs.maxCoeff() - costs.minCoeff();
}

absl::Status MakeNonFiniteCostError(const Spaces& spaces, const BoundedVector& state,
                                    const BoundedVector& action) {
  return MakeInvalidArgumentError(
      "The cost is not finite at or near {}, with action {:.6g}. It must be finite over the whole "
      "ranges; to keep the robot out of a region, use `forbidden`.",
      spaces.state.Describe(state), fmt::join(action.begin(), action.end(), ", "));
}

absl::StatusOr<ProblemScales> EstimateProblemScales(const Problem& problem) {
  const StateSpace& domain = problem.domain;
  const std::vector<BoundedVector>& actions = problem.actions.grid_points();
  StepEvaluator step_evaluator(problem);
  Matrix speeds(domain.size(), kScaleProbeCount * std::ssize(actions));
  Vector rates(speeds.cols());
  double min_terminal_cost = 0;
  double max_terminal_cost = 0;
  for (int probe = 0, entry = 0; probe < kScaleProbeCount; ++probe) {
    BoundedVector state = GetProbeState(domain, probe);
    problem.spaces.state.Wrap(state);
    step_evaluator.costs().SetTime(problem.task.horizon * problem.spaces.dt * probe /
                                   kScaleProbeCount);
    speeds.middleCols(entry, std::ssize(actions)) =
        domain.GetWidths().cwiseInverse().asDiagonal() *
        step_evaluator.predictor().PredictGridIncrements(state).cwiseAbs();
    for (const BoundedVector& action : actions) {
      rates[entry] = step_evaluator.EvaluateRunningCost(state, action);
      if (!std::isfinite(rates[entry++]))
        return MakeNonFiniteCostError(problem.spaces, state, action);
    }
    const auto include = [&](double cost) {
      if (!std::isfinite(cost)) return;
      min_terminal_cost = std::min(min_terminal_cost, cost);
      max_terminal_cost = std::max(max_terminal_cost, cost);
    };
    // Terminal sets often lie just beyond the ranges.
    for (BoundedVector end :
         {state, domain.MapFromUnitCube(1.2 * GetLowDiscrepancyPoint(probe, domain.size()).array() -
                                        0.1)}) {
      problem.spaces.state.Wrap(end);
      include(step_evaluator.costs().EvaluateExitCost(end).value_or(
          step_evaluator.costs().EvaluateFinalCost(state)));
    }
    // A small set may contain no probe, but a constant cost needs none.
    for (const Costs::Terminal& terminal : step_evaluator.costs().terminals()) {
      const auto reads = [&](int index) { return terminal.cost.ReadsVariable(index); };
      if (probe == 0 && std::ranges::none_of(std::views::iota(0, domain.size() + 1), reads) &&
          terminal.when.MayHold(StateBox::CreateFromRanges(domain), {0, 0}))
        include(step_evaluator.costs().EvaluateTerminalCost(terminal, state));
    }
  }
  if (!speeds.allFinite())
    return MakeFailedPreconditionError("`drives` is not finite over the whole ranges.");
  // Extreme actions are rarely taken, so their cost sets no scale.
  const Vector cheapest =
      rates.reshaped(std::ssize(actions), kScaleProbeCount).colwise().minCoeff();
  const double min_running_cost = rates.minCoeff();
  double scale =
      std::max(ComputeCostSpread(cheapest), ComputeQuantile(rates, 0.5) - min_running_cost);
  if (scale == 0) scale = ComputeCostSpread(rates);
  const double terminal_spread = max_terminal_cost - min_terminal_cost;
  KLPLAN_CHECK(CheckCostIsPeriodic(problem, step_evaluator, {scale, terminal_spread}));

  const double traversal_steps = EstimateTraversalSteps(problem, speeds);
  const double traversal_seconds = traversal_steps * problem.spaces.dt;
  if (problem.task.can_exit()) scale = std::max(scale, std::abs(min_running_cost));
  // Only terminal costs, or nothing at all, distinguish two policies.
  if (scale == 0) scale = (terminal_spread > 0 ? terminal_spread : 1) / traversal_seconds;
  return ProblemScales{.speeds = std::move(speeds),
                       .traversal_steps = traversal_steps,
                       .traversal_cost = scale * traversal_seconds + terminal_spread,
                       .min_running_cost = min_running_cost,
                       .running_cost_scale = scale,
                       .min_terminal_cost = min_terminal_cost,
                       .max_terminal_cost = max_terminal_cost};
}

}  // namespace klplan
