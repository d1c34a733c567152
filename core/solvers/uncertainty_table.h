// Where the fitted model's own error is a large fraction of the step that it predicts.
#pragma once

#include <functional>

#include "core/embedding/fitted_model.h"
#include "core/policy/problem.h"

namespace klplan {

using StateAction = std::pair<BoundedVector, BoundedVector>;

// At most zero where the error is small, and one where the prediction is useless.
Vector ConvertErrorsToScores(const Vector& relative_errors);

// The scores at get_point(0) to get_point(count - 1).
Vector ComputeUncertaintyScores(const Problem& problem, const FittedModel& fitted_model,
                                Index count, const std::function<StateAction(Index)>& get_point);

// Over the problem's domain and action grid.
UncertaintyTable TabulateUncertainty(const Problem& problem, const FittedModel& fitted_model);

}  // namespace klplan
