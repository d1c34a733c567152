// The checks that a policy must pass before it is served, and the report of them.
#pragma once

#include <optional>

#include "core/finite/iteration.h"
#include "core/simulation/rollouts.h"

namespace klplan {

// What any method finds.
struct ValueSolution {
  std::shared_ptr<const ValueFunction> value_function;
  IterationReport iteration;             // Its residuals are fractions of one step's cost.
  bool has_exit = true;                  // Whether it knows of a state that can end a run.
  std::optional<double> average_cost{};  // Per second, under `average`, if the method predicts it.
  // Under `first_exit`, states with at least this cost-to-go are predicted not to exit.
  double unreachable_value = std::numeric_limits<double>::infinity();
};

struct SolveResult {
  Policy policy;
  v1::SolveReport report;
  // Why the policy must not be served, if it must not. The report then shows how far it got.
  absl::Status validation_status;
};

// Simulates the policy with the model's delay, noise and limits, from initial states and seeds that
// no solver has used, on the fitted model and on its cross-validation models.
absl::StatusOr<SolveResult> ValidatePolicy(const PreparedProblem& prepared,
                                           const ValueSolution& solution, const Policy& policy,
                                           const Progress& progress);

}  // namespace klplan
