// The model queries of embedding.proto (thesis, chapter 4).
#pragma once

#include "core/embedding/fitted_model.h"

namespace klplan {

absl::StatusOr<v1::PredictResponse> PredictNextState(const Spaces& spaces,
                                                     const FittedModel& fitted_model,
                                                     const v1::PredictRequest& request);

// These need finite ranges.
absl::StatusOr<v1::GetDriftFieldResponse> EvaluateDriftField(
    const Spaces& spaces, const FittedModel& fitted_model, const v1::GetDriftFieldRequest& request);
absl::StatusOr<v1::RetrodictResponse> InferPreviousState(const Spaces& spaces,
                                                         const FittedModel& fitted_model,
                                                         const v1::RetrodictRequest& request,
                                                         const Progress& progress);

}  // namespace klplan
