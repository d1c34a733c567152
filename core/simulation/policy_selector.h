// Retains the best policy of a solve, whatever the method, by paired simulated cost.
#pragma once

#include "core/simulation/validation.h"

namespace klplan {

// A candidate replaces the incumbent if its relative cost reduction exceeds `min_reduction` by
// `standard_error_count` standard errors. A negative count gives it the benefit of the noise.
struct Preference {
  double min_reduction = 0;
  double standard_error_count = 0;
};

inline constexpr Preference kPreferNeither;
// For a candidate that makes queries slower.
inline constexpr Preference kPreferIncumbent{.min_reduction = 0.003, .standard_error_count = 0.5};
// For a candidate that adds a precision which the total cost hardly shows.
inline constexpr Preference kPreferCandidate{.min_reduction = -0.002, .standard_error_count = -1};
inline constexpr Preference kRequireCandidate{.min_reduction =
                                                  -std::numeric_limits<double>::infinity()};

class PolicySelector {
 public:
  // The arguments must outlive the selector. Solutions are queried with `look_ahead`.
  PolicySelector(const PreparedProblem& prepared, const Progress& progress,
                 LookAhead look_ahead = {});

  // Both return whether the candidate became the incumbent. A solution that has converged always
  // replaces one that has not. `name` is for the report.
  absl::StatusOr<bool> OfferSolution(const std::string& name, ValueSolution solution,
                                     Preference preference);
  // Another way to query the incumbent's value function.
  absl::StatusOr<bool> OfferPolicy(const Policy& policy, Preference preference);

  // With `outer_policies` for the states beyond its domain.
  absl::StatusOr<SolveResult> ValidateIncumbent(std::vector<Policy> outer_policies = {}) const;

  const RolloutOptions& options() const { return options_; }
  const ValueSolution& solution() const { return solution_; }
  const Policy& policy() const { return policy_; }
  const RolloutResults& results() const { return results_; }
  // Of the last candidate, whether or not it was accepted.
  const RolloutResults& candidate_results() const { return candidate_results_; }

 private:
  const PreparedProblem& prepared_;
  const Progress& progress_;
  RolloutOptions options_;
  ValueSolution solution_;
  Policy policy_;
  RolloutResults results_;
  RolloutResults candidate_results_;
  v1::SolveReport report_;  // The sweeps and the stages so far, with the incumbent's last.
};

}  // namespace klplan
