#include "core/solvers/action_range.h"

#include <numbers>

#include "core/base/statistics.h"
#include "core/policy/step_evaluator.h"
#include "core/simulation/problem_scales.h"
#include "core/solvers/uncertainty_table.h"

namespace klplan {
namespace {

constexpr int kEffectProbeCount = 256;
constexpr int kCertaintyProbeCount = 24;
constexpr double kDefaultTraversalSteps = 50;
// In widths of the domain. The value function says little about a longer step.
constexpr double kMaxStepLength = 0.25;
// A range is cut only if it exceeds that bound by this factor, since limits are often optimal.
constexpr double kMinCutRatio = 2;
// Beyond the logged range, an action may cost this many times a bad state.
constexpr double kMaxActionCostRatio = 3;
// Of the logged range. Random samples end about this short of a limit.
constexpr double kLoggedRangeTolerance = 0.05;

// Means over the domain, with increments in its widths. `effect` is the increment per unit action.
struct EffectStatistics {
  double squared_effect = 0;
  double drift_projection = 0;  // effect . drift.
  double absolute_drift_projection = 0;
};

EffectStatistics MeasureEffect(const Problem& problem, StepEvaluator& step_evaluator,
                               const BoundedVector& action, int index, double perturbation) {
  const BoundedVector offset = perturbation * BoundedVector::Unit(action.size(), index);
  const BoundedVector per_width = problem.domain.GetWidths().cwiseInverse();
  const bool is_learned = problem.spaces.action.axes[index].drives.empty();
  Predictor& predictor = step_evaluator.predictor();
  KnownInputModel known_inputs(problem.spaces);
  EffectStatistics means;
  for (int probe = 0; probe < kEffectProbeCount; ++probe) {
    const BoundedVector state = GetProbeState(problem.domain, probe);
    const BoundedVector change =
        is_learned ? BoundedVector((predictor.PredictIncrement(state, action + offset) -
                                    predictor.PredictIncrement(state, action - offset)) /
                                   2)
                   : known_inputs.ComputeIncrement(state, offset);
    const BoundedVector effect = change.cwiseProduct(per_width) / perturbation;
    const double projection =
        effect.dot(predictor.PredictIncrement(state, action).cwiseProduct(per_width));
    means.squared_effect += effect.squaredNorm() / kEffectProbeCount;
    means.drift_projection += projection / kEffectProbeCount;
    means.absolute_drift_projection += std::abs(projection) / kEffectProbeCount;
  }
  return means;
}

Vector SampleCosts(const Problem& problem, StepEvaluator& step_evaluator,
                   const BoundedVector& action) {
  Vector costs(kEffectProbeCount);
  for (int i = 0; i < costs.size(); ++i) {
    BoundedVector state = GetProbeState(problem.domain, i);
    problem.spaces.state.Wrap(state);
    costs[i] = step_evaluator.EvaluateRunningCost(state, action);
  }
  return costs;
}

// The cost per second of a bad state: what a large action could be worth.
double EstimateStateCost(const Problem& problem, const Vector& costs) {
  return std::max(ComputeCostSpread(costs), problem.task.can_exit() ? costs.mean() : 0);
}

// The first action from `start` towards `limit`, in geometric steps, that costs far more than
// `reference` and a bad state together.
double ExtendWhileAffordable(const Problem& problem, StepEvaluator& step_evaluator,
                             const BoundedVector& reference, int index, double start, double limit,
                             double first_step, double radius_factor) {
  const Vector reference_costs = SampleCosts(problem, step_evaluator, reference);
  const double state_cost = EstimateStateCost(problem, reference_costs);
  const double max_cost =
      reference_costs.mean() + kMaxActionCostRatio * radius_factor * radius_factor * state_cost;
  BoundedVector action = reference;
  for (double step = first_step; state_cost > 0 && step < std::abs(limit - start);
       step *= std::numbers::sqrt2) {
    action[index] = start + std::copysign(step, limit - start);
    if (SampleCosts(problem, step_evaluator, action).mean() > max_cost) return action[index];
  }
  return limit;
}

absl::StatusOr<double> EstimateUnboundedRadius(const Problem& problem,
                                               StepEvaluator& step_evaluator, int index) {
  const ActionAxis& axis = problem.spaces.action.axes[index];
  const BoundedVector safe = problem.spaces.action.GetSafeAction();
  const auto evaluate_costs = [&](double offset) {
    return SampleCosts(problem, step_evaluator,
                       safe + offset * BoundedVector::Unit(safe.size(), index));
  };
  const Vector idle_costs = evaluate_costs(0);
  for (int i = 0; i < idle_costs.size(); ++i) {
    if (!std::isfinite(idle_costs[i]))
      return MakeNonFiniteCostError(problem.spaces, GetProbeState(problem.domain, i), safe);
  }
  const EffectStatistics effect = MeasureEffect(problem, step_evaluator, safe, index, 1);
  if (!(effect.squared_effect > 0))
    return MakeInvalidArgumentError("The drives of \"{}\" are zero or not finite.", axis.name);

  const auto compute_action_cost = [&](double size) {
    const auto towards = [&](double limit, double sign) {
      return std::isfinite(limit) ? std::numeric_limits<double>::infinity()
                                  : (evaluate_costs(sign * size) - idle_costs).mean();
    };
    return std::min(towards(axis.min, -1), towards(axis.max, 1));
  };
  // From an action that crosses the domain in a step, shrink until it costs less than a bad state.
  double size = 1 / std::sqrt(effect.squared_effect);
  if (compute_action_cost(size) <= 0) {
    return MakeInvalidArgumentError(
        "The action \"{}\" is unbounded and free, so no action is best. Give it min and max, add "
        "a cost on it, or set `kl_control_cost: true`.",
        axis.name);
  }
  const double state_cost = EstimateStateCost(problem, idle_costs);
  if (state_cost == 0) size /= kDefaultTraversalSteps;  // Only terminal costs remain.
  for (int i = 0; state_cost > 0 && i < 60 && compute_action_cost(size) > state_cost; ++i)
    size /= std::numbers::sqrt2;
  return 2 * size + 3 * effect.absolute_drift_projection / effect.squared_effect;
}

// The action farthest from `start` towards `limit`, in geometric steps from `first_step`, up to
// which the model is certain at most of the probes.
double ExtendWhileCertain(const Problem& problem, const FittedModel& fitted_model,
                          const std::vector<StateAction>& probes, int index, double start,
                          double limit, double first_step) {
  std::vector<double> candidates;
  for (double step = first_step; step < std::abs(limit - start); step *= std::numbers::sqrt2)
    candidates.push_back(start + std::copysign(step, limit - start));
  candidates.push_back(limit);
  const Index probe_count = std::ssize(probes);
  const Vector scores = ComputeUncertaintyScores(
      problem, fitted_model, probe_count * std::ssize(candidates), [&](Index i) {
        StateAction point = probes[i % probe_count];
        point.second[index] = candidates[i / probe_count];
        return point;
      });
  for (Index i = 0; i < std::ssize(candidates); ++i) {
    if (!(ComputeQuantile(scores.segment(i * probe_count, probe_count), 0.5) <= 0)) break;
    start = candidates[i];
  }
  return start;
}

std::vector<StateAction> ChooseCertaintyProbes(const Problem& problem,
                                               const TransitionSample& sample,
                                               const std::optional<BoundedVector>& steady_action) {
  std::vector<StateAction> probes;
  if (!steady_action) {
    for (const Index i : Subsample(sample.size(), kCertaintyProbeCount))
      probes.emplace_back(sample.states.col(i), sample.actions.col(i));
  }
  for (int i = 0; steady_action && i < kCertaintyProbeCount; ++i) {
    probes.emplace_back(problem.domain.MapFromUnitCube(
                            0.25 + GetLowDiscrepancyPoint(i, problem.domain.size()).array() / 2),
                        *steady_action);
  }
  return probes;
}

// The interval around `center`, shifted to lie within `bounds` as far as it can.
Interval CutInterval(Interval bounds, double center, double radius) {
  if (!(bounds.max - bounds.min > kMinCutRatio * 2 * radius)) return bounds;
  center = std::clamp(center, bounds.min + radius, bounds.max - radius);
  return {std::max(bounds.min, center - radius), std::min(bounds.max, center + radius)};
}

}  // namespace

absl::StatusOr<ActionRanges> ChooseActionRanges(const Problem& problem,
                                                const FittedModel& fitted_model,
                                                double radius_factor,
                                                const std::optional<BoundedVector>& steady_action) {
  const ActionSpace& space = problem.spaces.action;
  const Matrix& logged_actions = fitted_model.sample.actions;
  const std::vector<StateAction> probes =
      ChooseCertaintyProbes(problem, fitted_model.sample, steady_action);
  BoundedVector reference = space.GetSafeAction();
  for (int i = 0; i < space.size(); ++i) {
    if (space.axes[i].drives.empty()) reference[i] = logged_actions.row(i).mean();
  }
  reference = space.Project(steady_action.value_or(reference));
  const double cost_factor = std::max(1.0, radius_factor);
  StepEvaluator step_evaluator(problem);
  ActionRanges ranges{{reference, reference}, {reference, reference}};
  for (int i = 0; i < space.size(); ++i) {
    const ActionAxis& axis = space.axes[i];
    const auto set_range = [&](ActionRange& range, Interval interval) {
      range.min[i] = interval.min;
      range.max[i] = interval.max;
    };
    if (!axis.continuous()) continue;
    if (!std::isfinite(axis.max - axis.min)) {
      KLPLAN_TRY(const double radius, EstimateUnboundedRadius(problem, step_evaluator, i));
      const auto get_interval = [&](double factor) {
        return Interval{std::isfinite(axis.min) ? axis.min : axis.safe - factor * radius,
                        std::isfinite(axis.max) ? axis.max : axis.safe + factor * radius};
      };
      set_range(ranges.searched, get_interval(cost_factor));
      set_range(ranges.typical, get_interval(1.0 / 3));
      continue;
    }
    const Interval logged{logged_actions.row(i).minCoeff(), logged_actions.row(i).maxCoeff()};
    const double logged_width = axis.drives.empty() ? logged.max - logged.min : 0;
    const double unit = logged_width > 0 ? std::min(logged_width, axis.max - axis.min) / 16 : 1;
    const EffectStatistics effect = MeasureEffect(problem, step_evaluator, reference, i, 2 * unit);
    const double radius = kMaxStepLength / std::sqrt(effect.squared_effect);
    const double center = steady_action
                              ? reference[i]
                              : reference[i] - effect.drift_projection / effect.squared_effect;
    Interval certain{axis.min, axis.max};
    if (logged_width > 0) {
      const auto extend = [&](double start, double limit, double tolerance) {
        start = std::clamp(start, axis.min, axis.max);
        if (std::abs(limit - start) <= tolerance) return limit;
        limit = ExtendWhileAffordable(problem, step_evaluator, reference, i, start, limit, unit,
                                      cost_factor);
        return ExtendWhileCertain(problem, fitted_model, probes, i, start, limit, unit);
      };
      const Interval known =
          steady_action ? Interval{reference[i] - unit, reference[i] + unit} : logged;
      const double tolerance = steady_action ? 0 : kLoggedRangeTolerance * logged_width;
      certain = {extend(known.min, axis.min, tolerance), extend(known.max, axis.max, tolerance)};
      if (!(certain.min < certain.max)) certain = {axis.min, axis.max};
    }
    set_range(ranges.searched, CutInterval(certain, center, radius_factor * radius));
    set_range(ranges.typical, CutInterval(certain, center, std::min(1.0, radius_factor) * radius));
  }
  return ranges;
}

}  // namespace klplan
