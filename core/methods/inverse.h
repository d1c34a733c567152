// Inverse optimal control: from an expert's transitions to its cost-to-go, its cost and its policy.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/simulation/validation.h"

namespace klplan {

// Rejects a task that gives more than a criterion, or one that the method cannot take.
absl::Status CheckInverse(const Spaces& spaces, const v1::TaskSpec& task);

// An expert under a KL cost tilts the passive step by exp(-v), which shifts its mean as the action
// -Sigma0 B' grad v does. The likelihood is therefore quadratic in v, and is maximised over a
// kernel basis. The expert's actions are used if they were logged, and else are read from its
// steps.
absl::StatusOr<SolveResult> SolveInverseControl(const v1::ModelSpec& model,
                                                const v1::TaskSpec& task,
                                                const FittedModel& fitted_model,
                                                const Transitions& expert,
                                                const Progress& progress);

// The cost per second under which an imitating policy is optimal, up to a constant. Not
// thread-safe.
class InferredCost {
 public:
  explicit InferredCost(const Policy& policy);

  struct Estimate {
    double cost = 0;
    bool identified = false;  // Whether the expert's data determines the policy there.
  };
  Estimate Evaluate(const BoundedVector& state);

 private:
  const Policy& policy_;
  Controller controller_;
};

}  // namespace klplan
