#include "core/simulation/validation.h"

#include "core/policy/value_bound.h"
#include "core/simulation/rollout_checks.h"

namespace klplan {
namespace {

struct ValidationOptions {
  // Far beyond the seeds and the sequence indices of any selection.
  uint64_t seed = uint64_t{1} << 40U;
  int first_state_index = 10'000;
  // The policy is queried at every dt, unless one rollout would then take more queries than this.
  int max_query_count = 20'000;
  // Long rollouts are fewer, down to `min_rollout_count`, to keep the queries within this total.
  double total_query_budget = 100'000;
  int min_rollout_count = 16;
  int max_rollout_count = 96;
  // An exponentially distributed exit time exceeds this multiple of its mean once in 3,000 runs.
  double cost_limit_factor = 8;
  // A weak robot may need this much longer than the selection's rollouts allow.
  int extension_factor = 8;
  // One rollout in the smallest sample fails these.
  FailureTolerances fitted_model_tolerances{.forbidden_fraction = 0.025, .non_exit_fraction = 0.05};
  // Each cross-validation model lacks a quarter of the data, and may be the only one to lack a
  // region. A failure on two of them is not due to that.
  FailureTolerances cross_validation_tolerances{.forbidden_fraction = 0.25,
                                                .non_exit_fraction = 0.25};
  // The estimate of an undeclared delay is rough, so only a clear loss from it fails the solve.
  double max_delay_cost_increase = 0.25;
  double warning_fraction = 0.25;
};

constexpr ValidationOptions kValidation;

RolloutOptions MakeValidationOptions(const PreparedProblem& prepared, int length_factor) {
  RolloutOptions options = MakeSelectionOptions(prepared);
  const Task& task = prepared.problem->task;
  const double step_count = task.horizon > 0 ? task.horizon
                                             : 1.0 * length_factor * options.control_step_count *
                                                   options.loop.action_repeat_steps;
  options.loop.action_repeat_steps =
      std::min(options.loop.action_repeat_steps,
               static_cast<int>(std::ceil(step_count / kValidation.max_query_count)));
  options.control_step_count =
      static_cast<int>(std::ceil(step_count / options.loop.action_repeat_steps));
  // Runs that exit take about one traversal.
  const double query_count = task.spec.has_first_exit()
                                 ? prepared.scales.traversal_steps
                                 : 1.0 * options.control_step_count / length_factor;
  const int count = std::clamp<int>(
      static_cast<int>(kValidation.total_query_budget / query_count), kValidation.min_rollout_count,
      std::min(kValidation.max_rollout_count, static_cast<int>(options.initial_states.size())));
  options.initial_states = SampleInitialStates(prepared, count, kValidation.first_state_index);
  options.cost_limit_factor = kValidation.cost_limit_factor;
  options.seed = kValidation.seed;
  return options;
}

v1::RolloutReport SummarizeRollouts(const Problem& problem, const RolloutOptions& options,
                                    const RolloutResults& results) {
  v1::RolloutReport report;
  report.set_count(results.size());
  report.set_seconds(problem.spaces.dt * options.control_step_count *
                     options.loop.action_repeat_steps);
  report.set_mean_cost(ComputeMean(results, &RolloutResult::cost));
  report.set_terminal_share(ComputeMean(results, &RolloutResult::HasExited));
  report.set_forbidden_share(ComputeMean(results, &RolloutResult::HasEnteredForbidden));
  report.set_outside_range_share(ComputeMean(results, &RolloutResult::left_range));
  report.set_outside_data_share(ComputeMean(results, &RolloutResult::left_data));
  if (!problem.task.spec.success().empty())
    report.set_success_share(ComputeMean(results, &RolloutResult::succeeded));
  return report;
}

void AddWarnings(const Problem& problem, v1::SolveReport& report) {
  const v1::RolloutReport& rollouts = report.rollouts();
  const auto warn = [&](double fraction, double threshold, const char* event) {
    if (fraction > threshold)
      report.add_warnings(fmt::format("{:.0f}% of the rollouts {}", 100 * fraction, event));
  };
  const double threshold = kValidation.warning_fraction;
  warn(rollouts.outside_data_share(), threshold,
       "went where the model is unsure. Upload data from there.");
  warn(rollouts.outside_range_share(), threshold,
       "left the planned ranges. Widen them in the model.");
  warn(rollouts.forbidden_share(), threshold,
       "entered a forbidden region, from starts at which that cannot be avoided.");
  if (problem.task.spec.has_first_exit()) {
    warn(1 - rollouts.terminal_share(), threshold,
         "never ended, from starts that cannot reach a terminal condition.");
  }
  if (problem.spaces.state.size() > kMaxLatticeDimensions) {
    report.add_warnings(
        fmt::format("With more than {} states, answers cannot say where the model is unsure.",
                    kMaxLatticeDimensions));
  }
}

const char* GetConvergenceHint(const Problem& problem) {
  const v1::TaskSpec& task = problem.task.spec;
  if (task.method() == "samples")
    return "The embedding's weights are signed; try a larger kernel.regulariser, or leave the "
           "method out";
  if (task.method() == "bases") return "Try a greater bases.count, or leave the method out";
  if (task.has_average()) return "The average cost may depend on the start; try `discounted`";
  if (!task.has_first_exit()) return "Try a higher discount rate";
  return std::isfinite(problem.value_lower_bound)
             ? "Runs take very long to exit; enlarge the `terminal` set, or try `discounted`"
             : "A cycle of negative cost may make the cost unbounded below; try `discounted`";
}

absl::Status CheckSolution(const Policy& policy, const ValueSolution& solution) {
  const Problem& problem = *policy.problem;
  bool is_finite = true;
  solution.value_function->ForEachSample([&](const BoundedVector& /*state*/, double value) {
    return is_finite = std::isfinite(value);
  });
  if (!is_finite)
    return MakeFailedPreconditionError(
        "The cost-to-go is not finite, so nothing is served. Scale the cost down.");
  if (problem.task.spec.has_first_exit() && !solution.has_exit) {
    return MakeFailedPreconditionError(
        "No state in the ranges can reach a terminal condition, so nothing is served. Check "
        "`terminal`, or widen the ranges.");
  }
  if (!solution.iteration.converged) {
    return MakeFailedPreconditionError(
        "The solve did not converge (residual {:.2g}), so nothing is served. {}.",
        solution.iteration.residual, GetConvergenceHint(problem));
  }
  std::optional<std::string> violation = FindValueBoundViolation(policy);
  for (const Policy& local : policy.local_policies) {
    if (!violation) violation = FindValueBoundViolation(local);
  }
  if (violation) {
    return MakeFailedPreconditionError(
        "{} Nothing is served. Narrow the state ranges, or leave `method` out.", *violation);
  }
  return absl::OkStatus();
}

bool NeedsLongerRollouts(const v1::TaskSpec& task, const RolloutResults& results) {
  return !task.has_finite_horizon() &&
         ((!task.success().empty() && ComputeMean(results, &RolloutResult::succeeded) < 0.9) ||
          (task.has_first_exit() && ComputeMean(results, &RolloutResult::HasExited) < 1));
}

absl::Status ValidateOnCrossValidationModels(const PreparedProblem& prepared,
                                             const ValueSolution& solution, RolloutOptions options,
                                             const Progress& progress, SolveResult& result) {
  if (prepared.cross_validation_models.empty()) return absl::OkStatus();
  options.plant_models = prepared.cross_validation_models;
  options.seed *= 2;
  options.initial_states = SampleInitialStates(
      prepared,
      std::max(kValidation.min_rollout_count, static_cast<int>(options.initial_states.size() / 3)),
      2 * kValidation.first_state_index);
  KLPLAN_TRY(const RolloutResults results, SimulateRollouts(result.policy, options, progress));
  *result.report.mutable_cross_validation_rollouts() =
      SummarizeRollouts(*prepared.problem, options, results);
  if (const auto failure = FindRolloutFailure(prepared, solution, options, results,
                                              kValidation.cross_validation_tolerances)) {
    result.validation_status = MakeFailedPreconditionError(
        "On models fitted to three quarters of the data, {:.0f}% of the rollouts {}, so the policy "
        "depends on the model's error and nothing is served. Upload more data; `klplan suggest` "
        "says where.",
        100 * failure->fraction, failure->cause);
  }
  return absl::OkStatus();
}

// `results` are those of the same rollouts with the model's own delay.
absl::Status ValidateWithUndeclaredDelay(const PreparedProblem& prepared,
                                         const ValueSolution& solution, RolloutOptions options,
                                         const RolloutResults& results, const Progress& progress,
                                         SolveResult& result) {
  if (prepared.undeclared_delay == 0 || !result.validation_status.ok()) return absl::OkStatus();
  options.loop.undeclared_delay = prepared.undeclared_delay;
  KLPLAN_TRY(const RolloutResults delayed, SimulateRollouts(result.policy, options, progress));
  const RelativeCostReduction reduction = ComparePairedRollouts(delayed, results);
  std::string cause;
  if (const auto failure = FindRolloutFailure(prepared, solution, options, delayed,
                                              kValidation.cross_validation_tolerances)) {
    cause = fmt::format("{:.0f}% of the rollouts {}", 100 * failure->fraction, failure->cause);
  } else if (-reduction.mean - 2 * reduction.standard_error > kValidation.max_delay_cost_increase) {
    cause = fmt::format("the rollouts cost {:.0f}% more", -100 * reduction.mean);
  } else {
    return absl::OkStatus();
  }
  result.validation_status = MakeFailedPreconditionError(
      "The actions act {:.3g} s later than the model says. With that delay, {}, so nothing is "
      "served. Set `delay: {:.3g}` in the model.",
      prepared.undeclared_delay, cause, prepared.problem->spaces.delay + prepared.undeclared_delay);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SolveResult> ValidatePolicy(const PreparedProblem& prepared,
                                           const ValueSolution& solution, const Policy& policy,
                                           const Progress& progress) {
  const Problem& problem = *prepared.problem;
  const v1::TaskSpec& task = problem.task.spec;
  progress.Report("validating the policy");
  SolveResult result{policy, {}, CheckSolution(policy, solution)};
  // The average cost is measured on the second half of each rollout, which needs to be long.
  RolloutOptions options = MakeValidationOptions(prepared, task.has_average() ? 3 : 1);
  RolloutOptions cross_validation_options = MakeValidationOptions(prepared, 1);
  KLPLAN_TRY(RolloutResults results, SimulateRollouts(policy, options, progress));
  if (result.validation_status.ok() && NeedsLongerRollouts(task, results)) {
    cross_validation_options = options =
        MakeValidationOptions(prepared, kValidation.extension_factor);
    KLPLAN_TRY(results, SimulateRollouts(policy, options, progress));
  }

  v1::SolveReport& report = result.report;
  report.set_converged(solution.iteration.converged);
  report.set_residual(solution.iteration.residual);
  if (task.has_average())
    report.set_average_cost(ComputeMean(results, &RolloutResult::average_cost_estimate));
  report.set_predicted_cost(ComputeMean(results, &RolloutResult::predicted_cost));
  *report.mutable_rollouts() = SummarizeRollouts(problem, options, results);
  report.set_look_ahead(policy.look_ahead.depth * policy.look_ahead.hold_steps);
  if (policy.regulator)
    report.mutable_equilibrium()->Add(policy.regulator->state.begin(),
                                      policy.regulator->state.end());
  report.mutable_kl_noise()->Add(prepared.kl_noise.begin(), prepared.kl_noise.end());
  if (!result.validation_status.ok()) return result;

  if (const auto failure = FindRolloutFailure(prepared, solution, options, results,
                                              kValidation.fitted_model_tolerances)) {
    result.validation_status = MakeFailedPreconditionError(
        "{:.0f}% of the rollouts on the learned model {}, so nothing is served. {}.",
        100 * failure->fraction, failure->cause, failure->remedy);
    return result;
  }
  AddWarnings(problem, report);
  KLPLAN_CHECK(ValidateOnCrossValidationModels(prepared, solution, cross_validation_options,
                                               progress, result));
  KLPLAN_CHECK(ValidateWithUndeclaredDelay(prepared, solution, options, results, progress, result));
  return result;
}

}  // namespace klplan
