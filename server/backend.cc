#include "server/backend.h"

#include "server/models/defects.h"

namespace klplan {
namespace {

QueueOptions GetQueueOptions(const BackendOptions& options) {
  QueueOptions queue = options.queue;
  if (options.role == Role::kQuery) queue.worker_count = 0;
  return queue;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> Backend::Open(const BackendOptions& options) {
  if (options.role != Role::kAll && options.store_uri.empty()) {
    return MakeInvalidArgumentError(
        "--role shares the work among replicas, so it needs --store postgresql://...");
  }
  KLPLAN_TRY(std::unique_ptr<Store> opened_store, Store::Open(options.GetStoreLocation()));
  return std::make_unique<Backend>(std::move(opened_store), options);
}

Backend::Backend(std::unique_ptr<Store> opened_store, const BackendOptions& options)
    : store(std::move(opened_store)),
      policies(*store, options.role == Role::kSolve ? 0 : options.query_threads,
               size_t{options.cache_mb} << 20U),
      catalog(*store, policies),
      fits(*store, (size_t{options.cache_mb} << 20U) / 4),
      max_solve_bytes(options.solve_memory_mb * 1024.0 * 1024.0),
      solver(*store, fits, policies, max_solve_bytes),
      solves(*store, solver, policies, GetQueueOptions(options)) {
  store->SetListener(
      {.model = [this](const std::string& id) { model_refresh_worker_.MarkDirty(id); },
       .queue = [this] { solves.NotifyQueueChanged(); },
       .grants = [this] { grant_refresh_worker_.MarkDirty(""); }});
}

absl::Status Backend::Start() {
  KLPLAN_CHECK(CheckMigratedPolicies(*store));
  KLPLAN_CHECK(policies.RefreshAllModels());
  model_refresh_worker_.Start([this](const std::string& id) {
    // With an unshared store, each write refreshes the cache synchronously.
    if (!store->shared()) return absl::OkStatus();
    if (!id.empty()) return policies.RefreshModel(id);
    KLPLAN_CHECK(CheckMigratedPolicies(*store));  // A backup may have been restored.
    return policies.RefreshAllModels();
  });
  grant_refresh_worker_.Start([this](const std::string& /*name*/) {
    return on_grants_changed_ ? on_grants_changed_() : absl::OkStatus();
  });
  listener_thread_ = std::jthread([this](const std::stop_token& stop) { store->Listen(stop); });
  solves.StartWorkers();
  return absl::OkStatus();
}

void Backend::Stop() {
  solves.StopWorkers();
  listener_thread_ = {};
  model_refresh_worker_.Stop();
  grant_refresh_worker_.Stop();
}

}  // namespace klplan
