// From a fitted model and a task to the problem that is solved.
#pragma once

#include <optional>

#include "core/embedding/fitted_model.h"
#include "core/simulation/prepared_problem.h"

namespace klplan {

// The model, with the ranges that it leaves out taken from the data.
absl::StatusOr<v1::ModelSpec> FillRanges(v1::ModelSpec model, const FittedModel& fitted_model);

// The task on the fitted model, with the whole ranges as its domain. It has no action grid yet.
absl::StatusOr<PreparedProblem> DefineProblem(const v1::ModelSpec& model, const v1::TaskSpec& task,
                                              const FittedModel& fitted_model);

struct SearchOptions {
  std::optional<StateSpace> domain{};  // By default, that of the problem.
  double action_radius_factor = 1;     // Multiplies the first estimate of each action's radius.
  const ActionGrid* action_grid = nullptr;  // Replaces the choice of a grid.
  // For a small domain, the action that holds the state there. The search is centred on it.
  std::optional<BoundedVector> steady_action{};
};

// A copy of `defined` with its action grid, scales, uncertainty table and penalties. The embedding
// must outlive the result.
absl::StatusOr<PreparedProblem> PrepareProblem(const PreparedProblem& defined,
                                               const FittedModel& fitted_model,
                                               const SearchOptions& options = {});

}  // namespace klplan
