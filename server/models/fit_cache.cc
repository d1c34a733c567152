#include "server/models/fit_cache.h"

#include "core/embedding/format.h"
#include "core/finite/kind.h"
#include "server/operation/log.h"

namespace klplan {
namespace {

// A cache key identifies one model, whose kind is immutable.
template <typename Kind, typename Any>
std::shared_ptr<const Kind> GetAlternative(const std::shared_ptr<const Any>& fit) {
  return {fit, &std::get<Kind>(*fit)};
}

}  // namespace

absl::StatusOr<FitCache::Result> FitCache::GetOrFit(const Dataset& dataset,
                                                    const Progress& progress) {
  KLPLAN_CHECK(RequireContinuousModel(dataset.stored.model.spec(), "A fit"));
  if (const auto fit = fits_.Find(dataset.ComputeCacheKey()))
    return Result{GetAlternative<FittedModel>(fit), true};
  const absl::StatusOr<stored::v1::Embedding> record =
      store_.GetEmbedding(dataset.stored.key, dataset.ComputeCacheKey());
  if (absl::IsUnavailable(record.status())) return record.status();
  if (!record.ok() && !absl::IsNotFound(record.status())) {
    Log(Severity::kWarning, "fitting_again",
        {{"model", dataset.stored.model.model_id()},
         {"reason", GetStatusMessage(record.status())}});
  }
  KLPLAN_TRY(FittedModel fitted_model,
             record.ok() ? FromProto(*record) : FitAndStore(dataset, progress));
  // Matrices dominate the size, so the serialised size approximates the memory use.
  const size_t bytes = record.ok() ? record->ByteSizeLong() : ToProto(fitted_model).ByteSizeLong();
  return Result{GetAlternative<FittedModel>(
                    fits_.Add(dataset.ComputeCacheKey(), std::move(fitted_model), bytes)),
                record.ok()};
}

absl::StatusOr<FitCache::FiniteResult> FitCache::GetOrBuildFiniteModel(const Dataset& dataset,
                                                                       double max_bytes,
                                                                       const Progress& progress) {
  if (const auto fit = fits_.Find(dataset.ComputeCacheKey()))
    return FiniteResult{GetAlternative<finite::Model>(fit), true};
  progress.Report("reading the uploads");
  KLPLAN_TRY(finite::Rows rows, dataset.ReadRows(store_, progress));
  KLPLAN_TRY(finite::Model model,
             finite::Model::Create(finite::GetModelKind(dataset.stored.model.spec()),
                                   std::move(rows), max_bytes));
  const size_t bytes = model.GetMemoryBytes();
  return FiniteResult{
      GetAlternative<finite::Model>(fits_.Add(dataset.ComputeCacheKey(), std::move(model), bytes))};
}

absl::StatusOr<FittedModel> FitCache::FitAndStore(const Dataset& dataset,
                                                  const Progress& progress) {
  progress.Report("reading the uploads");
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(dataset.stored.model.spec()));
  KLPLAN_TRY(
      FittedModel fitted_model,
      FitDynamicsModel(spaces, dataset.MakeTransitionSource(store_, spaces, progress), progress));
  KLPLAN_CHECK(
      store_.AddEmbedding(dataset.stored.key, dataset.ComputeCacheKey(), ToProto(fitted_model)));
  return fitted_model;
}

}  // namespace klplan
