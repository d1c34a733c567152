// The tests that rollouts of a sound policy pass.
#pragma once

#include "core/simulation/validation.h"

namespace klplan {

// Each is the largest fraction of the rollouts that may fail in that way.
struct FailureTolerances {
  double forbidden_fraction = 0;
  double non_exit_fraction = 0;
};

struct RolloutFailure {
  std::string cause;  // Continues "N% of the rollouts".
  double fraction = 0;
  std::string remedy;
};

std::optional<RolloutFailure> FindRolloutFailure(const PreparedProblem& prepared,
                                                 const ValueSolution& solution,
                                                 const RolloutOptions& options,
                                                 const RolloutResults& results,
                                                 const FailureTolerances& tolerances);

}  // namespace klplan
