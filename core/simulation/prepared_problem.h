#pragma once

#include <memory>
#include <span>

#include "core/simulation/problem_scales.h"

namespace klplan {

// A problem with what solvers and their simulations need besides.
struct PreparedProblem {
  std::shared_ptr<Problem> problem;
  ProblemScales scales{};
  StateSpace initial_region{};  // Rollouts begin in its middle half, unless the task has `starts`.
  std::span<const KernelMap> cross_validation_models{};
  double undeclared_delay = 0;  // Seconds of delay that the data shows beyond the model's.
  double running_cost_lower_bound = 0;
  Vector kl_noise{};  // The square root of Sigma0's diagonal.
};

}  // namespace klplan
