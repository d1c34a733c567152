#include "core/simulation/rollouts.h"

#include <algorithm>
#include <random>

#include "core/base/parallel.h"
#include "core/base/statistics.h"
#include "core/embedding/expectation.h"

namespace klplan {
namespace {

// More queries than this while traversing the domain hardly change a comparison of policies.
constexpr double kMaxQueriesPerTraversal = 150;
// Repeating an action can step over a stall before an exit, which the selection has to see.
constexpr double kMaxQueriesPerTraversalToExit = 1000;

void RecordActionBounds(const Problem& problem, const BoundedVector& action,
                        RolloutResult& result) {
  for (int i = 0; i < action.size(); ++i) {
    const ActionAxis& axis = problem.spaces.action.axes[i];
    if (action[i] != problem.actions.min_action()[i] &&
        action[i] != problem.actions.max_action()[i])
      continue;
    result.reached_action_bound = true;
    result.reached_search_radius |=
        !result.left_range && action[i] != axis.min && action[i] != axis.max;
  }
}

class RolloutSimulator {
 public:
  RolloutSimulator(const Policy& policy, const KernelMap& plant_model,
                   const RolloutOptions& options)
      : problem_(*policy.problem),
        value_function_(*policy.value_function),
        options_(options),
        noise_root_(
            ComputeMatrixSquareRoot(options.loop.action_repeat_steps * problem_.dynamics.noise)),
        discount_(std::pow(problem_.task.discount, options.loop.action_repeat_steps)),
        step_seconds_(options.loop.action_repeat_steps * problem_.spaces.dt),
        loop_(policy, plant_model, options.loop) {}

  RolloutResult Simulate(Index index, const Progress& progress) {
    std::mt19937_64 random(options_.seed + index);
    std::normal_distribution<double> normal;
    RolloutResult result;
    result.mean_final_action.setZero(problem_.spaces.action.size());
    result.excess_cost = -options_.min_terminal_cost;
    result.predicted_cost = loop_.Reset(options_.initial_states[index], options_.first_step);
    bool was_forbidden = loop_.plant().costs().IsForbidden(loop_.state());
    BoundedVector sample(problem_.spaces.state.size());
    double discount_factor = 1;
    for (int i = 0; i < options_.control_step_count && !progress.cancelled(); ++i) {
      const BoundedVector state = loop_.state();
      if (i % options_.GetSampleInterval() == 0)
        problem_.spaces.state.Wrap(result.states.emplace_back(state));
      for (double& component : sample) component = normal(random);
      const BoundedVector noise = noise_root_.lazyProduct(sample).cwiseProduct(
          problem_.dynamics.shape.ComputeScaleFactors(state));
      const ControlStep step = loop_.Advance(noise);
      result.termination = step.termination.value_or(TerminationReason::kHorizon);
      if (result.termination == TerminationReason::kNonFinite) break;
      if (step.is_forbidden && !was_forbidden && !result.HasEnteredForbidden())
        result.forbidden_step = loop_.step() - options_.first_step;
      was_forbidden = step.is_forbidden;
      AddCosts(step, discount_factor, result);
      discount_factor *= discount_;
      if (step.termination) break;
      // A last leap into an exit is no sign that the search is too narrow.
      RecordActionBounds(problem_, step.control_output.action, result);
      AddEstimates(state, step, noise, i, discount_factor, result);
      if (IsOverCostLimit(result)) break;
    }
    Finish(discount_factor, result);
    return result;
  }

 private:
  void AddCosts(const ControlStep& step, double discount_factor, RolloutResult& result) const {
    const PenaltyWeights& penalty_weights = problem_.penalty_weights;
    const bool is_outside_range = step.control_output.action_status == ActionStatus::kOutsideRange;
    const bool is_outside_data = step.control_output.action_status == ActionStatus::kOutsideData;
    result.left_range |= is_outside_range;
    result.left_data |= is_outside_data;
    const double penalty_rate =
        penalty_weights.time + (step.is_forbidden ? penalty_weights.forbidden : 0) +
        (is_outside_range || is_outside_data ? penalty_weights.uncertainty : 0);
    result.cost += discount_factor * step.cost;
    if (step.is_forbidden)
      result.violation_cost += discount_factor * step_seconds_ * penalty_weights.forbidden;
    result.excess_cost +=
        discount_factor * (step.cost + step_seconds_ * (penalty_rate - options_.min_running_cost));
  }

  void AddEstimates(const BoundedVector& state, const ControlStep& step, const BoundedVector& noise,
                    int index, double discount_factor, RolloutResult& result) const {
    const int count = options_.control_step_count;
    if (const int first = 3 * count / 4; index >= first) {
      result.final_running_cost += step.cost / (step_seconds_ * (count - first));
      result.mean_final_action += step.control_output.action / (count - first);
    }
    const bool estimates_average = problem_.task.spec.has_average() && index >= count / 2;
    if (!estimates_average && !options_.computes_control_variate) return;
    const double forward = value_function_.Evaluate(step.mean_state + noise);
    const double backward = value_function_.Evaluate(step.mean_state - noise);
    result.control_variate += discount_factor * (forward - backward) / 2;
    if (const int first = count / 2; estimates_average) {
      result.average_cost_estimate +=
          (step.cost + (forward + backward) / 2 - value_function_.Evaluate(state)) /
          (step_seconds_ * (count - first));
    }
  }

  bool IsOverCostLimit(const RolloutResult& result) const {
    return problem_.task.spec.has_first_exit() &&
           result.cost / options_.cost_limit_factor >
               result.predicted_cost - options_.min_terminal_cost + options_.failure_cost;
  }

  void Finish(double discount_factor, RolloutResult& result) {
    BoundedVector& state = result.final_state = loop_.state();
    problem_.spaces.state.Wrap(state);
    const Costs& costs = loop_.plant().costs();
    result.succeeded = !result.HasDiverged() && costs.IsSuccess(state);
    if (result.HasExited()) return;
    if (loop_.step() == problem_.task.horizon) {
      result.cost += costs.EvaluateFinalCost(state);
      result.excess_cost += costs.EvaluateFinalCost(state);
    } else {
      result.remaining_cost = discount_factor * value_function_.Evaluate(state, loop_.step());
    }
    if (!std::isfinite(result.excess_cost)) {
      result.termination = TerminationReason::kNonFinite;
      result.cost = result.excess_cost = 0;
    }
    if (result.HasDiverged()) {
      // The steps that it did not take cost at least as much as being outside the range does.
      const int step_count = options_.control_step_count * options_.loop.action_repeat_steps;
      const double seconds =
          std::min<double>(step_count, 1 / (1 - problem_.task.discount)) * problem_.spaces.dt;
      result.excess_cost +=
          options_.failure_cost + 2 * problem_.penalty_weights.uncertainty * seconds;
    } else if (problem_.task.spec.has_first_exit() && options_.failure_cost > 0) {
      result.excess_cost += std::abs(result.cost) + options_.failure_cost;
    }
  }

  const Problem& problem_;
  const ValueFunction& value_function_;
  const RolloutOptions& options_;
  const Matrix noise_root_;
  const double discount_;
  const double step_seconds_;
  ClosedLoop loop_;
};

}  // namespace

std::vector<BoundedVector> SampleInitialStates(const PreparedProblem& prepared, int count,
                                               int first_index) {
  const Problem& problem = *prepared.problem;
  const StateSpace& region = prepared.initial_region;
  const auto& given = problem.task.spec.starts();
  count = std::max(count, given.size());
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  std::vector<BoundedVector> states;
  for (int i = 0; std::ssize(states) < count; ++i) {
    if (!given.empty()) {
      states.emplace_back(AsVector(given[i % given.size()].state()));
      continue;
    }
    // From the edges of the ranges, no policy could stay inside them.
    BoundedVector fractions = GetLowDiscrepancyPoint(first_index + i, region.size());
    for (int axis = 0; axis < region.size() && i < 10 * count; ++axis) {
      if (!region.axes[axis].periodic) fractions[axis] = 0.25 + fractions[axis] / 2;
    }
    const BoundedVector state = region.MapFromUnitCube(fractions);
    if (i > 20 * count || !(costs.EvaluateExitCost(state) || costs.IsForbidden(state)))
      states.push_back(state);
  }
  return states;
}

RolloutOptions MakeSelectionOptions(const PreparedProblem& prepared) {
  const ProblemScales& scales = prepared.scales;
  const Task& task = prepared.problem->task;
  const bool is_first_exit = task.spec.has_first_exit();
  const double steps =
      task.horizon > 0 ? task.horizon : (is_first_exit ? 20 : 5) * scales.traversal_steps;
  const int repeat_steps = static_cast<int>(
      std::ceil(scales.traversal_steps /
                (is_first_exit ? kMaxQueriesPerTraversalToExit : kMaxQueriesPerTraversal)));
  // In more dimensions the rollouts differ more, and cost little beside the lattice.
  // Under `first_exit` they are short, and must reveal rare stalls.
  const int dimensions = prepared.initial_region.size();
  const int count = dimensions <= 2 ? 48 : dimensions == 3 && !is_first_exit ? 96 : 192;
  return {.initial_states = SampleInitialStates(prepared, count),
          .control_step_count = static_cast<int>(std::ceil(steps / repeat_steps)),
          .loop = {.action_repeat_steps = repeat_steps},
          .min_running_cost = is_first_exit ? 0 : scales.min_running_cost,
          .min_terminal_cost = is_first_exit || task.horizon > 0 ? scales.min_terminal_cost : 0,
          .failure_cost = scales.traversal_cost,
          .cost_limit_factor = 2};
}

absl::StatusOr<RolloutResults> SimulateRollouts(const Policy& policy, const RolloutOptions& options,
                                                const Progress& progress) {
  const std::span<const KernelMap> models =
      options.plant_models.empty()
          ? std::span<const KernelMap>(static_cast<const KernelMap*>(&policy.problem->dynamics), 1)
          : options.plant_models;
  std::vector<PerWorker<RolloutSimulator>> simulators;
  simulators.reserve(models.size());
  for (const KernelMap& model : models) simulators.emplace_back(policy, model, options);
  RolloutResults results(options.initial_states.size());
  ParallelForEach(std::ssize(results), [&](Index i) {
    results[i] = simulators[i % simulators.size()].GetThreadWorkspace().Simulate(i, progress);
  });
  KLPLAN_CHECK(progress.CheckNotCancelled());
  return results;
}

RelativeCostReduction ComparePairedRollouts(const RolloutResults& candidate,
                                            const RolloutResults& incumbent) {
  Vector reductions(std::ssize(incumbent));
  double total = 0;
  for (Index i = 0; i < reductions.size(); ++i) {
    const bool both_violate = incumbent[i].violation_cost > 0 && candidate[i].violation_cost > 0;
    const auto get_cost = [&](const RolloutResult& result) {
      return result.excess_cost - (both_violate ? result.violation_cost : 0);
    };
    reductions[i] = get_cost(incumbent[i]) - get_cost(candidate[i]);
    total += std::abs(get_cost(incumbent[i]));
  }
  if (total == 0) return {};
  return {reductions.sum() / total,
          (reductions.array() - reductions.mean()).matrix().norm() / total};
}

}  // namespace klplan
