#include "core/simulation/policy_selector.h"

namespace klplan {
namespace {

bool IsAcceptable(const RelativeCostReduction& reduction, Preference preference) {
  return std::isinf(preference.min_reduction) ||
         reduction.mean >
             preference.min_reduction + preference.standard_error_count * reduction.standard_error;
}

}  // namespace

PolicySelector::PolicySelector(const PreparedProblem& prepared, const Progress& progress,
                               LookAhead look_ahead)
    : prepared_(prepared), progress_(progress), options_(MakeSelectionOptions(prepared)) {
  policy_.problem = prepared.problem;
  policy_.look_ahead = look_ahead;
}

absl::StatusOr<bool> PolicySelector::OfferSolution(const std::string& name, ValueSolution solution,
                                                   Preference preference) {
  const Policy policy{prepared_.problem, solution.value_function, policy_.look_ahead, {}};
  bool is_accepted = false;
  if (solution_.iteration.converged && !solution.iteration.converged) {
    KLPLAN_TRY(candidate_results_, SimulateRollouts(policy, options_, progress_));
  } else {
    KLPLAN_TRY(is_accepted,
               OfferPolicy(policy, solution_.iteration.converged ? preference : kRequireCandidate));
  }
  report_.set_sweeps(report_.sweeps() + solution.iteration.sweeps);
  v1::SolveStage& stage = *report_.add_stages();
  stage.set_name(name);
  for (const double residual : solution.iteration.residuals) {
    if (std::isfinite(residual)) stage.add_residuals(residual);
  }
  stage.set_rollout_cost(ComputeMean(candidate_results_, &RolloutResult::cost));
  if (is_accepted) {
    solution_ = std::move(solution);
  } else {
    report_.mutable_stages()->SwapElements(report_.stages_size() - 1, report_.stages_size() - 2);
  }
  return is_accepted;
}

absl::StatusOr<bool> PolicySelector::OfferPolicy(const Policy& policy, Preference preference) {
  KLPLAN_TRY(candidate_results_, SimulateRollouts(policy, options_, progress_));
  if (!results_.empty() &&
      !IsAcceptable(ComparePairedRollouts(candidate_results_, results_), preference)) {
    return false;
  }
  policy_ = policy;
  results_ = candidate_results_;
  return true;
}

absl::StatusOr<SolveResult> PolicySelector::ValidateIncumbent(
    std::vector<Policy> outer_policies) const {
  Policy policy = policy_;
  policy.outer_policies = std::move(outer_policies);
  KLPLAN_TRY(SolveResult result, ValidatePolicy(prepared_, solution_, policy, progress_));
  result.report.MergeFrom(report_);
  return result;
}

}  // namespace klplan
