#include "core/solvers/lattice/planning_domain.h"

#include "core/base/statistics.h"

namespace klplan {
namespace {

// Of the data's width, on each side: room to overshoot.
constexpr double kOperatingMargin = 0.25;
// A range is cut only if it is this much wider. Below that, refinement recovers the resolution.
constexpr double kMinRangeRatio = 3;
constexpr double kWideningFactor = 3;
// Of the domain's width. The out-of-range penalty holds a policy a few cells from the edge.
constexpr double kEdgeZoneFraction = 0.08;
constexpr double kMaxConstrainedFraction = 0.1;
constexpr int kGoalProbeCount = 1024;

// Takes the whole range rather than most of it.
void WidenAxis(StateAxis& axis, const StateAxis& range, double factor) {
  const double extension = (factor - 1) / 2 * axis.width();
  axis.min = std::max(range.min, axis.min - extension);
  axis.max = std::min(range.max, axis.max + extension);
  if (2 * axis.width() > range.width()) axis = range;
}

Vector SampleRunningCosts(const Problem& problem, const Costs& costs, const StateSpace& region,
                          const BoundedVector& action) {
  Vector samples(kGoalProbeCount);
  for (int i = 0; i < samples.size(); ++i) {
    BoundedVector state = GetProbeState(region, i);
    problem.spaces.state.Wrap(state);
    const double cost = costs.EvaluateRunningCost(state, action);
    samples[i] = std::isfinite(cost) ? cost : std::numeric_limits<double>::max();
  }
  return samples;
}

}  // namespace

StateSpace FindOperatingRegion(const Problem& problem, const FittedModel& fitted_model) {
  const v1::TaskSpec& task = problem.task.spec;
  StateSpace region = problem.spaces.state;
  // Tasks that can be composed must share one domain, whatever their goals.
  if (task.kl_control_cost() && (task.has_first_exit() || task.has_finite_horizon())) return region;
  for (int i = 0; i < region.size(); ++i) {
    StateAxis axis = region.axes[i];
    double min = fitted_model.low[i];
    double max = fitted_model.high[i];
    for (const v1::Start& start : task.starts()) {
      min = std::min(min, start.state(i));
      max = std::max(max, start.state(i));
    }
    axis.min = std::max(axis.min, min - kOperatingMargin * (max - min));
    axis.max = std::min(axis.max, max + kOperatingMargin * (max - min));
    // Data mostly beside the range says nothing about where in it the robot operates.
    if (!axis.periodic && max > min && axis.width() >= max - min &&
        kMinRangeRatio * axis.width() < region.axes[i].width()) {
      region.axes[i] = axis;
    }
  }
  return region;
}

StateSpace IncludeGoals(const Problem& problem, const FittedModel& fitted_model,
                        StateSpace region) {
  const StateSpace& ranges = problem.spaces.state;
  if (HaveSameBounds(region, ranges)) return region;
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  const BoundedVector action =
      problem.spaces.action.Project(fitted_model.sample.actions.rowwise().mean());
  const Interval time{0, problem.task.horizon * problem.spaces.dt};
  for (const Costs::Terminal& terminal : costs.terminals()) {
    while (!terminal.when.MayHold(StateBox::CreateFromRanges(region), time)) {
      const StateSpace before = region;
      for (int i = 0; i < region.size(); ++i) {
        if (terminal.when.expression().ReadsVariable(i))
          WidenAxis(region.axes[i], ranges.axes[i], kWideningFactor);
      }
      if (HaveSameBounds(region, before)) break;
    }
  }
  for (StateSpace wider = region; !HaveSameBounds(wider, ranges);) {
    wider = WidenDomain(wider, ranges, kWideningFactor);
    const Vector inside = SampleRunningCosts(problem, costs, region, action);
    if (SampleRunningCosts(problem, costs, wider, action).minCoeff() <
        inside.minCoeff() - 0.25 * ComputeCostSpread(inside)) {
      region = wider;
    }
  }
  return region;
}

StateSpace WidenWhereConstrained(const Problem& problem, const RolloutResults& results) {
  StateSpace domain = problem.domain;
  for (int i = 0; i < domain.size(); ++i) {
    StateAxis& axis = domain.axes[i];
    const StateAxis& range = problem.spaces.state.axes[i];
    const double zone = kEdgeZoneFraction * axis.width();
    const auto is_at_cut = [&](const BoundedVector& state) {
      return (axis.min > range.min && state[i] < axis.min + zone) ||
             (axis.max < range.max && state[i] > axis.max - zone);
    };
    if (ComputeMean(results, [&](const RolloutResult& result) {
          return is_at_cut(result.final_state) || std::ranges::any_of(result.states, is_at_cut);
        }) > kMaxConstrainedFraction) {
      WidenAxis(axis, range, kWideningFactor);
    }
  }
  return domain;
}

StateSpace WidenDomain(StateSpace domain, const StateSpace& ranges, double factor) {
  for (int i = 0; i < domain.size(); ++i) WidenAxis(domain.axes[i], ranges.axes[i], factor);
  return domain;
}

bool HaveSameBounds(const StateSpace& first, const StateSpace& second) {
  return std::ranges::equal(first.axes, second.axes, [](const StateAxis& a, const StateAxis& b) {
    return a.min == b.min && a.max == b.max;
  });
}

}  // namespace klplan
