// Solves as persistent jobs, independent of the RPC and the server that created them.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "server/jobs/solver.h"

namespace klplan {

bool HasEnded(const v1::Solve& solve);

struct QueueOptions {
  int worker_count = 2;
  int max_queued_solves = 1000;  // Across all servers.
  std::chrono::milliseconds lease_duration = std::chrono::seconds(15);
};

// The queue is persisted in the store. Each model's solves run sequentially, so that they publish
// in order and a repeated solve reuses the first one's policy. Thread-safe.
class SolveQueue {
 public:
  SolveQueue(Store& store, Solver& solver, PolicyCache& policies, const QueueOptions& options)
      : store_(store), solver_(solver), policies_(policies), options_(options) {}
  // Joins the workers.
  ~SolveQueue() { StopWorkers(); }

  void StartWorkers();
  // Requeues running solves, and ends watches with UNAVAILABLE.
  void StopWorkers();
  // Signals that the store's queue may have changed.
  void NotifyQueueChanged();

  absl::StatusOr<v1::Solve> StartSolve(const v1::StartSolveRequest& request);

  // Calls `on_change` with the current state and each change, until the solve ends or
  // `should_continue` is false. After it reports success, this server serves the new policy.
  absl::Status WatchSolve(uint32_t solve_id, const std::function<bool()>& should_continue,
                          const std::function<void(const v1::Solve&)>& on_change);

  // After this returns the solve cannot publish, although its thread may still be running.
  absl::StatusOr<v1::Solve> CancelSolve(uint32_t solve_id);

  absl::StatusOr<std::vector<v1::Solve>> ListSolves(const std::string& model_id, Page page);

  // `queued` covers all servers and is at most one second old. The other counts cover this server
  // since it started.
  struct SolveCounts {
    uint64_t queued = 0;
    uint64_t running = 0;
    uint64_t succeeded = 0;
    uint64_t failed = 0;
    uint64_t cancelled = 0;
  };
  SolveCounts GetSolveCounts();

 private:
  // A solve that this server has leased. `solve` has a terminal state only while writing that state
  // to the store is pending.
  struct Job {
    JobLease lease;
    v1::Solve solve;
    std::optional<Progress> progress;
  };

  void RunWorkerLoop();
  void RunJob(LeasedSolve leased);
  // Records `solve_status`. Returns whether `job` can be removed.
  bool FinalizeJob(Job& job, const absl::Status& solve_status, v1::Solve solve);
  bool RecordFailure(const JobLease& lease, const v1::Solve& solve);
  // Renews the leases, and stops the jobs that were cancelled or taken over.
  void RenewLeases();
  void RemoveJob(const std::shared_ptr<Job>& job);

  // Returns this server's in-memory state of the solve, which is newer than the store's.
  std::optional<v1::Solve> FindLocalSolve(uint32_t solve_id);
  absl::StatusOr<v1::Solve> GetCurrentSolve(uint32_t solve_id);

  Store& store_;
  Solver& solver_;
  PolicyCache& policies_;
  const QueueOptions options_;

  std::mutex mutex_;  // Guards the members below and Job::solve. Never held in store calls.
  std::condition_variable queue_changed_;  // Signalled by the store.
  std::condition_variable solve_changed_;  // Signalled by the store or a job.
  uint64_t queue_change_count_ = 0;
  uint64_t solve_change_count_ = 0;
  std::list<std::shared_ptr<Job>> jobs_;  // Newest first.
  absl::Status last_lease_status_;
  SolveCounts counts_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace klplan
