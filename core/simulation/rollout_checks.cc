#include "core/simulation/rollout_checks.h"

#include <fmt/format.h>

namespace klplan {
namespace {

// Differences below this fraction of the traversal cost are within any method's resolution.
constexpr double kPredictionSlack = 0.1;

// Whether holding some grid action from `state` avoids every forbidden region for `step_count`.
bool CanAvoidForbidden(const Problem& problem, StepEvaluator& step_evaluator,
                       const BoundedVector& state, int step_count) {
  return std::ranges::any_of(problem.actions.grid_points(), [&](const BoundedVector& action) {
    BoundedVector current = state;
    for (int step = 0; step < step_count; ++step) {
      const StepResult step_result = step_evaluator.IntegrateConstantAction(
          current, {action, step_evaluator.predictor().PredictIncrement(current, action)}, 1, step);
      if (step_result.is_violation_likely || !step_result.end.allFinite()) return false;
      if (step_result.exits) break;
      current = step_result.end;
    }
    return true;
  });
}

// A violation is unavoidable if it comes within one traversal of the domain, and no constant action
// postpones it to three times as late.
double ComputeAvoidableViolationFraction(const PreparedProblem& prepared,
                                         const RolloutOptions& options,
                                         const RolloutResults& results) {
  StepEvaluator step_evaluator(*prepared.problem);
  double count = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const int step = results[i].forbidden_step;
    if (step >= 0 && (step > prepared.scales.traversal_steps ||
                      CanAvoidForbidden(*prepared.problem, step_evaluator,
                                        options.initial_states[i], 3 * step + 3))) {
      ++count;
    }
  }
  return count / static_cast<double>(results.size());
}

// The fraction of rollouts whose cost, above the least, is `factor` times the predicted one. If the
// prediction is right, Markov's inequality bounds it by 1 / factor.
double ComputeUnderpredictedFraction(const PreparedProblem& prepared, const ValueSolution& solution,
                                     const RolloutResults& results, double min_value,
                                     double factor) {
  const ProblemScales& scales = prepared.scales;
  return ComputeMean(results, [&](const RolloutResult& result) {
    if (!prepared.problem->task.spec.has_average()) {
      return result.cost + result.remaining_cost - min_value >
             factor * (std::max(0.0, result.predicted_cost - min_value) +
                       kPredictionSlack * scales.traversal_cost);
    }
    return solution.average_cost &&
           result.final_running_cost - scales.min_running_cost >
               factor * (std::max(0.0, *solution.average_cost - scales.min_running_cost) +
                         kPredictionSlack * scales.running_cost_scale);
  });
}

std::optional<RolloutFailure> FindPredictionFailure(const PreparedProblem& prepared,
                                                    const ValueSolution& solution,
                                                    const RolloutResults& results) {
  double min_value = prepared.problem->task.can_exit() ? prepared.scales.min_terminal_cost
                                                       : std::numeric_limits<double>::infinity();
  solution.value_function->ForEachSample([&](const BoundedVector& /*state*/, double value) {
    min_value = std::min(min_value, value);
    return true;
  });
  for (const double factor : {8.0, 2.0}) {
    const double fraction =
        ComputeUnderpredictedFraction(prepared, solution, results, min_value, factor);
    if (fraction <= std::min(0.5, 2 / factor)) continue;
    return RolloutFailure{
        fmt::format("cost more than {} times what the cost-to-go predicts", factor), fraction,
        prepared.problem->spaces.delay > 0
            ? "The noise over the model's `delay` may be more than feedback can correct. Reduce "
              "the delay, or narrow the state ranges"
            : "Narrow the state ranges, raise `solver.cells`, or leave `method` out"};
  }
  return std::nullopt;
}

}  // namespace

std::optional<RolloutFailure> FindRolloutFailure(const PreparedProblem& prepared,
                                                 const ValueSolution& solution,
                                                 const RolloutOptions& options,
                                                 const RolloutResults& results,
                                                 const FailureTolerances& tolerances) {
  const v1::TaskSpec& task = prepared.problem->task.spec;
  if (const double fraction = 1 - ComputeMean(results, &RolloutResult::succeeded);
      !task.success().empty() && fraction > 0.5) {
    return RolloutFailure{"have not met `success` at their end", fraction,
                          "Check the cost, the action's limits and the delay, or upload more data"};
  }
  if (const double fraction = ComputeMean(
          results,
          [](const RolloutResult& r) { return r.termination == TerminationReason::kNonFinite; });
      fraction > 0) {
    return RolloutFailure{"reached a state or a cost that is not finite", fraction,
                          "Check that the costs and `drives` are finite just beyond the ranges"};
  }
  if (const double fraction = ComputeMean(results, &RolloutResult::HasDiverged); fraction > 0.5) {
    return RolloutFailure{"diverged to more than a range's width outside the ranges", fraction,
                          "Check the action's limits, the ranges and the delay, or give `starts` "
                          "from which the robot can recover"};
  }
  if (const double fraction = ComputeAvoidableViolationFraction(prepared, options, results);
      fraction > tolerances.forbidden_fraction) {
    return RolloutFailure{"entered a `forbidden` region that their start does not force", fraction,
                          "Leave more room beside it, narrow the state ranges, or replace it with "
                          "a penalty in `cost`"};
  }
  if (task.has_first_exit()) {
    const double fraction = 1 - ComputeMean(results, &RolloutResult::HasExited);
    const double unpredicted_fraction = ComputeMean(results, [&](const RolloutResult& result) {
      return !result.HasExited() && result.predicted_cost < solution.unreachable_value;
    });
    if (fraction > 0.5 || unpredicted_fraction > tolerances.non_exit_fraction) {
      return RolloutFailure{"never ended", fraction,
                            "Enlarge the `terminal` set, narrow the state ranges, add a cost on "
                            "time, or leave `method` out"};
    }
  }
  // An imitation's cost-to-go includes a state cost that its task does not state.
  if (task.method() == "inverse") return std::nullopt;
  return FindPredictionFailure(prepared, solution, results);
}

}  // namespace klplan
