// The threads that lease solves, run them and renew their leases.
#include "server/jobs/background.h"
#include "server/jobs/solve_queue.h"
#include "server/operation/log.h"

namespace klplan {
namespace {

constexpr int64_t kMaxInterruptionCount = 3;
// Lease expiry and freed disk space send no notification, so the workers also poll.
constexpr std::chrono::milliseconds kMaxPollInterval = std::chrono::seconds(1);

absl::Status CheckRunnable(const LeasedSolve& leased) {
  if (leased.interruption_count < kMaxInterruptionCount) return leased.job_spec.status();
  return MakeError(
      absl::StatusCode::kAborted,
      "The solve was interrupted {} times, and is given up. If it ran its server out of "
      "memory, lower solver.max_memory_mb or --solve-memory-mb. Then run it again.",
      leased.interruption_count);
}

}  // namespace

void SolveQueue::StartWorkers() {
  threads_.emplace_back([this] { RenewLeases(); });
  for (int i = 0; i < options_.worker_count; ++i)
    threads_.emplace_back([this] { RunWorkerLoop(); });
}

void SolveQueue::StopWorkers() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    for (const auto& job : jobs_) job->progress->Cancel();
  }
  NotifyQueueChanged();
}

void SolveQueue::NotifyQueueChanged() {
  const std::scoped_lock lock(mutex_);
  last_lease_status_ = absl::OkStatus();  // A write to the store has just succeeded.
  ++queue_change_count_;
  ++solve_change_count_;
  queue_changed_.notify_all();
  solve_changed_.notify_all();
}

void SolveQueue::RunWorkerLoop() {
  LowerCurrentThreadPriority();
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const uint64_t observed_count = queue_change_count_;
    lock.unlock();
    absl::StatusOr<std::optional<LeasedSolve>> leased =
        store_.AcquireSolveLease(options_.lease_duration);
    lock.lock();
    last_lease_status_ = leased.status();
    if (!leased.ok() || !*leased) {
      queue_changed_.wait_for(lock, kMaxPollInterval,
                              [&] { return queue_change_count_ != observed_count; });
      continue;
    }
    lock.unlock();
    RunJob(**std::move(leased));
    lock.lock();
  }
}

void SolveQueue::RunJob(LeasedSolve leased) {
  const auto job = std::make_shared<Job>();
  job->lease = leased.lease;
  job->solve = leased.solve;
  job->progress.emplace([this, job_pointer = job.get()](const std::string& activity) {
    const std::scoped_lock lock(mutex_);
    job_pointer->solve.set_progress(activity);
    ++solve_change_count_;
    solve_changed_.notify_all();
  });
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) job->progress->Cancel();
    jobs_.push_front(job);
  }
  Log(Severity::kInfo, "solve_started",
      {{"model", leased.solve.model_id()},
       {"solve", leased.lease.solve_id},
       {"interruptions", leased.interruption_count}});
  const absl::Status solve_status = RunCatchingExceptions([&]() -> absl::Status {
    KLPLAN_CHECK(CheckRunnable(leased));
    return solver_.RunSolve(SolveJobSpec::FromProto(leased.lease, *leased.job_spec), leased.solve,
                            *job->progress);
  });
  if (FinalizeJob(*job, solve_status, std::move(leased.solve))) RemoveJob(job);
}

bool SolveQueue::FinalizeJob(Job& job, const absl::Status& solve_status, v1::Solve solve) {
  if (solve_status.ok()) {
    Log(Severity::kInfo, "solve_succeeded",
        {{"model", solve.model_id()},
         {"solve", solve.solve_id()},
         {"version", solve.policy_version()}});
    const std::scoped_lock lock(mutex_);
    ++counts_.succeeded;
    return true;
  }
  Log(Severity::kInfo, "solve_stopped",
      {{"model", solve.model_id()},
       {"solve", solve.solve_id()},
       {"reason", GetStatusMessage(solve_status)}});
  // Shutdown and UNAVAILABLE are transient: the solve restarts after its lease is released or
  // expires.
  if (stopping_) store_.ReleaseLease(job.lease).IgnoreError();
  if (stopping_ || absl::IsUnavailable(solve_status)) return true;
  SetSolveError(solve_status, solve);
  if (RecordFailure(job.lease, solve)) return true;
  const std::scoped_lock lock(mutex_);
  job.solve = std::move(solve);
  ++solve_change_count_;
  solve_changed_.notify_all();
  return false;
}

// Returns false if the write must be retried, for example on a full disk.
bool SolveQueue::RecordFailure(const JobLease& lease, const v1::Solve& solve) {
  const absl::Status status = store_.EndSolve(lease, solve, std::nullopt, false).status();
  const std::scoped_lock lock(mutex_);
  if (status.ok()) ++counts_.failed;
  return status.ok() || absl::IsAborted(status) || absl::IsNotFound(status);
}

void SolveQueue::RemoveJob(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  jobs_.remove(job);
  ++solve_change_count_;
  solve_changed_.notify_all();
}

void SolveQueue::RenewLeases() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const uint64_t observed_count = queue_change_count_;
    std::vector<std::pair<std::shared_ptr<Job>, v1::Solve>> leased_jobs;
    leased_jobs.reserve(jobs_.size());
    for (const auto& job : jobs_) leased_jobs.emplace_back(job, job->solve);
    lock.unlock();
    for (const auto& [job, solve] : leased_jobs) {
      // If the database is unavailable the solve continues; the fencing token makes that safe.
      if (!store_.RenewLease(job->lease, options_.lease_duration, solve.progress())
               .value_or(true)) {
        job->progress->Cancel();
      }
      if (HasEnded(solve) && RecordFailure(job->lease, solve)) RemoveJob(job);
    }
    const absl::StatusOr<int64_t> queued_count = store_.CountQueuedSolves();
    lock.lock();
    if (queued_count.ok()) counts_.queued = *queued_count;
    queue_changed_.wait_for(lock, std::min(kMaxPollInterval, options_.lease_duration / 4),
                            [&] { return queue_change_count_ != observed_count; });
  }
}

}  // namespace klplan
