#pragma once

#include "server/jobs/refresh_worker.h"
#include "server/jobs/solve_queue.h"
#include "server/models/catalog.h"

namespace klplan {

// A replica's role. Every role handles the RPCs that only read or write the store.
enum class Role : uint8_t { kAll, kQuery, kSolve };

struct BackendOptions {
  StoreLocation GetStoreLocation() const { return {data_dir, store_uri}; }

  std::filesystem::path data_dir = "klplan-data";
  std::string store_uri;  // A PostgreSQL URI, which may contain a password.
  Role role = Role::kAll;
  QueueOptions queue;
  int query_threads = 1;
  uint32_t cache_mb = 1024;  // The policy cache's limit. The fit cache adds 25% of it.
  uint32_t solve_memory_mb = 2048;
};

// The server without its transport.
struct Backend {
  static absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options);
  Backend(std::unique_ptr<Store> opened_store, const BackendOptions& options);
  ~Backend() { Stop(); }

  // Loads the stored policies and starts the worker threads.
  absl::Status Start();
  // Requeues the running solves. No listener is called afterwards.
  void Stop();
  // Call before Start. `listener` runs on a dedicated thread when any replica may have changed the
  // grants, and is retried until it succeeds.
  void SetGrantsChangedCallback(std::function<absl::Status()> listener) {
    on_grants_changed_ = std::move(listener);
  }

 private:
  // Declared first so that they outlive the solve workers, which notify them.
  RefreshWorker model_refresh_worker_;
  RefreshWorker grant_refresh_worker_;  // Separate, so policy loads never delay a revocation.

 public:
  std::unique_ptr<Store> store;
  PolicyCache policies;
  Catalog catalog;
  FitCache fits;
  const double max_solve_bytes;  // The memory limit of each solve.
  Solver solver;
  SolveQueue solves;

 private:
  std::function<absl::Status()> on_grants_changed_;
  std::jthread listener_thread_;
};

}  // namespace klplan
