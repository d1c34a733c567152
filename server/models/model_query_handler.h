#pragma once

#include "server/backend.h"

namespace klplan {

// Handles the RPCs that query a fitted model. Each fits the model on a cache miss.
class ModelQueryHandler {
 public:
  ModelQueryHandler(Backend& backend, const Progress& progress)
      : backend_(backend), progress_(progress) {}

  absl::StatusOr<v1::FitResponse> Fit(const v1::FitRequest& request);
  absl::StatusOr<v1::PredictResponse> Predict(const v1::PredictRequest& request);
  absl::StatusOr<v1::GetDriftFieldResponse> GetDriftField(const v1::GetDriftFieldRequest& request);
  absl::StatusOr<v1::RetrodictResponse> Retrodict(const v1::RetrodictRequest& request);
  absl::StatusOr<v1::ValidateResponse> Validate(const v1::ValidateRequest& request);
  absl::StatusOr<v1::SuggestResponse> Suggest(const v1::SuggestRequest& request);

 private:
  struct ModelWithFit {
    // Ranges that the model omits come from the data.
    absl::StatusOr<Spaces> CreateSpacesWithRanges() const;

    v1::ModelSpec model;
    FitCache::Result fit;
  };
  template <typename Request>
  absl::StatusOr<ModelWithFit> GetOrFitModel(const Request& request);

  Backend& backend_;
  const Progress& progress_;
};

}  // namespace klplan
