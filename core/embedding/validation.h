// How well a fit predicts data that it has not seen.
#pragma once

#include <functional>

#include "core/embedding/fitted_model.h"

namespace klplan {

// The mean increment from a state, under the action of a row of transitions.
using StepModel = std::function<BoundedVector(Index row, const BoundedVector& state)>;

// The errors after `steps` open-loop steps, a row for each of at most `max_start_count` starts.
// Empty if no run is that long.
Matrix ComputeRolloutErrors(const StateSpace& space, const Transitions& transitions, int steps,
                            Index max_start_count, const StepModel& model);

// Of each column.
Vector ComputeColumnRms(const Matrix& errors);

// The thesis's score 4.9 of a Gaussian law: the mean of k(y, y) - 2 E k(y, Y) + E k(Y, Y') over the
// rows y - E Y of `errors`. The kernel is a Gaussian one typical increment wide, which is also the
// unit of the arguments.
double ComputeEmbeddingScore(const Matrix& errors, const Matrix& covariance);

// The errors on other transitions, of which there must be some. Zero `seconds` stands for the
// horizon of the fit's own report.
absl::StatusOr<v1::ValidateResponse> ValidateModel(const Spaces& spaces,
                                                   const FittedModel& fitted_model,
                                                   const Transitions& test, double seconds);

}  // namespace klplan
