#include "server/models/model_query_handler.h"

#include "core/embedding/model_queries.h"
#include "core/embedding/validation.h"
#include "core/finite/problem/task_keys.h"
#include "core/methods/suggest.h"
#include "core/solvers/problem_preparation.h"

namespace klplan {
namespace {

constexpr uint32_t kDefaultSuggestionCount = 5;
constexpr uint32_t kMaxSuggestionCount = 100;

}  // namespace

template <typename Request>
absl::StatusOr<ModelQueryHandler::ModelWithFit> ModelQueryHandler::GetOrFitModel(
    const Request& request) {
  KLPLAN_TRY(const StoredModel stored, backend_.store->GetModel(request.model_id()));
  KLPLAN_TRY(const Dataset dataset,
             Dataset::SelectNonEmptyUploads(*backend_.store, stored, request.labels()));
  KLPLAN_TRY(FitCache::Result fit, backend_.fits.GetOrFit(dataset, progress_));
  return ModelWithFit{stored.model.spec(), std::move(fit)};
}

absl::StatusOr<v1::FitResponse> ModelQueryHandler::Fit(const v1::FitRequest& request) {
  KLPLAN_TRY(const ModelWithFit fitted, GetOrFitModel(request));
  v1::FitResponse response;
  *response.mutable_report() = fitted.fit.fitted_model->report;
  response.set_fit_cached(fitted.fit.cached);
  return response;
}

absl::StatusOr<v1::PredictResponse> ModelQueryHandler::Predict(const v1::PredictRequest& request) {
  KLPLAN_TRY(const ModelWithFit fitted, GetOrFitModel(request));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(fitted.model));
  return PredictNextState(spaces, *fitted.fit.fitted_model, request);
}

absl::StatusOr<v1::GetDriftFieldResponse> ModelQueryHandler::GetDriftField(
    const v1::GetDriftFieldRequest& request) {
  KLPLAN_TRY(const ModelWithFit fitted, GetOrFitModel(request));
  KLPLAN_TRY(const Spaces spaces, fitted.CreateSpacesWithRanges());
  return EvaluateDriftField(spaces, *fitted.fit.fitted_model, request);
}

absl::StatusOr<v1::RetrodictResponse> ModelQueryHandler::Retrodict(
    const v1::RetrodictRequest& request) {
  KLPLAN_TRY(const ModelWithFit fitted, GetOrFitModel(request));
  KLPLAN_TRY(const Spaces spaces, fitted.CreateSpacesWithRanges());
  return InferPreviousState(spaces, *fitted.fit.fitted_model, request, progress_);
}

absl::StatusOr<v1::ValidateResponse> ModelQueryHandler::Validate(
    const v1::ValidateRequest& request) {
  Store& store = *backend_.store;
  if (request.test_labels().empty())
    return MakeInvalidArgumentError("Name the label of the uploads to test on.");
  KLPLAN_TRY(const StoredModel stored, store.GetModel(request.model_id()));
  KLPLAN_TRY(const Dataset test,
             Dataset::SelectNonEmptyUploads(store, stored, request.test_labels()));
  KLPLAN_TRY(Dataset training, Dataset::SelectNonEmptyUploads(store, stored, request.labels()));
  std::erase_if(training.uploads,
                [&](uint32_t upload) { return std::ranges::count(test.uploads, upload) > 0; });
  if (training.uploads.empty())
    return MakeFailedPreconditionError(
        "Every upload is tested on, so none is left to fit. Label some apart.");
  KLPLAN_TRY(const FitCache::Result fit, backend_.fits.GetOrFit(training, progress_));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(stored.model.spec()));
  KLPLAN_TRY(const TransitionReservoir test_subsample,
             test.ReadSubsample(store, spaces, progress_));
  return ValidateModel(spaces, *fit.fitted_model, test_subsample.transitions(), request.seconds());
}

absl::StatusOr<v1::SuggestResponse> ModelQueryHandler::Suggest(const v1::SuggestRequest& request) {
  if (request.count() > kMaxSuggestionCount)
    return MakeInvalidArgumentError("count is {}, and the limit is {}.", request.count(),
                                    kMaxSuggestionCount);
  KLPLAN_TRY(const ModelWithFit fitted, GetOrFitModel(request));
  v1::TaskSpec task = request.spec();
  if (!request.has_spec()) {
    KLPLAN_TRY(const v1::PolicyInfo policy,
               backend_.catalog.GetPolicy(PolicyName::FromRequest(request)));
    task = policy.spec();
  }
  KLPLAN_CHECK(finite::CheckTask(fitted.model, task));
  return SuggestExperiments(
      fitted.model, task, *fitted.fit.fitted_model,
      static_cast<int>(request.count() == 0 ? kDefaultSuggestionCount : request.count()),
      backend_.max_solve_bytes, progress_);
}

absl::StatusOr<Spaces> ModelQueryHandler::ModelWithFit::CreateSpacesWithRanges() const {
  KLPLAN_TRY(const v1::ModelSpec spec_with_ranges, FillRanges(model, *fit.fitted_model));
  return Spaces::Create(spec_with_ranges);
}

}  // namespace klplan
