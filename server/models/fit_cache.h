// A cache of fitted dynamics, keyed by dataset.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/finite/problem/model.h"
#include "server/models/dataset.h"
#include "server/models/lru_cache.h"

namespace klplan {

// Thread-safe.
class FitCache {
 public:
  FitCache(Store& store, size_t max_bytes) : store_(store), fits_(max_bytes) {}

  struct Result {
    std::shared_ptr<const FittedModel> fitted_model;
    bool cached = false;
  };
  // Searches memory, then the store, and fits only if both miss.
  absl::StatusOr<Result> GetOrFit(const Dataset& dataset, const Progress& progress);

  struct FiniteResult {
    std::shared_ptr<const finite::Model> model;
    bool cached = false;
  };
  // A finite model is not persisted, since rebuilding it from its uploads is equally fast.
  absl::StatusOr<FiniteResult> GetOrBuildFiniteModel(const Dataset& dataset, double max_bytes,
                                                     const Progress& progress);

 private:
  using AnyFit = std::variant<FittedModel, finite::Model>;

  absl::StatusOr<FittedModel> FitAndStore(const Dataset& dataset, const Progress& progress);

  Store& store_;
  LruCache<AnyFit> fits_;
};

}  // namespace klplan
