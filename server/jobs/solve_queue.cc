// The queue's public operations. solve_workers.cc has its worker threads.
#include "server/jobs/solve_queue.h"

namespace klplan {
namespace {

constexpr auto kWatchPollInterval = std::chrono::milliseconds(200);

}  // namespace

bool HasEnded(const v1::Solve& solve) { return solve.state() >= v1::Solve::STATE_SUCCEEDED; }

absl::StatusOr<v1::Solve> SolveQueue::StartSolve(const v1::StartSolveRequest& request) {
  KLPLAN_TRY(const SolveJobSpec job_spec, solver_.CreateJobSpec(request));
  KLPLAN_TRY(
      const uint32_t solve_id,
      store_.AddSolve(job_spec.dataset.stored.key, job_spec.ToProto(), options_.max_queued_solves));
  return GetCurrentSolve(solve_id);
}

std::optional<v1::Solve> SolveQueue::FindLocalSolve(uint32_t solve_id) {
  const std::scoped_lock lock(mutex_);
  for (const auto& job : jobs_) {
    if (job->lease.solve_id == solve_id && !job->progress->cancelled()) return job->solve;
  }
  return std::nullopt;
}

absl::StatusOr<v1::Solve> SolveQueue::GetCurrentSolve(uint32_t solve_id) {
  if (std::optional<v1::Solve> local = FindLocalSolve(solve_id)) return *std::move(local);
  KLPLAN_TRY(v1::Solve solve, store_.GetSolve(solve_id));
  // The caller may query before the new version's notification arrives.
  if (solve.state() == v1::Solve::STATE_SUCCEEDED) {
    KLPLAN_CHECK(policies_.RefreshModel(solve.model_id()));
  }
  return solve;
}

absl::Status SolveQueue::WatchSolve(uint32_t solve_id, const std::function<bool()>& should_continue,
                                    const std::function<void(const v1::Solve&)>& on_change) {
  std::optional<v1::Solve> last_sent;
  for (uint64_t observed_count = 0; should_continue();) {
    std::unique_lock lock(mutex_);
    if (last_sent)
      solve_changed_.wait_for(lock, kWatchPollInterval,
                              [&] { return solve_change_count_ != observed_count; });
    observed_count = solve_change_count_;
    const absl::Status last_lease_status = last_lease_status_;
    lock.unlock();
    absl::StatusOr<v1::Solve> solve = GetCurrentSolve(solve_id);
    if (last_sent && absl::IsNotFound(solve.status())) {
      solve = *last_sent;
      SetSolveError(absl::CancelledError("The solve's model was deleted."), *solve);
    }
    KLPLAN_CHECK(solve.status());
    if (!last_sent || last_sent->state() != solve->state() ||
        last_sent->progress() != solve->progress()) {
      on_change(*solve);
    }
    if (HasEnded(*solve)) return absl::OkStatus();
    if (stopping_) {
      return absl::UnavailableError("The server is stopping. The solve stays in the queue.");
    }
    if (solve->state() == v1::Solve::STATE_QUEUED && !absl::IsUnavailable(last_lease_status)) {
      KLPLAN_CHECK(
          AnnotateStatus("The solve stays in the queue, but cannot start", last_lease_status));
    }
    last_sent = *std::move(solve);
  }
  return absl::CancelledError("The watch was given up.");
}

absl::StatusOr<v1::Solve> SolveQueue::CancelSolve(uint32_t solve_id) {
  KLPLAN_TRY(const bool cancelled, store_.CancelSolve(solve_id));
  {
    const std::scoped_lock lock(mutex_);
    if (cancelled) ++counts_.cancelled;
    for (const auto& job : jobs_) {
      if (job->lease.solve_id == solve_id) job->progress->Cancel();
    }
  }
  return GetCurrentSolve(solve_id);
}

absl::StatusOr<std::vector<v1::Solve>> SolveQueue::ListSolves(const std::string& model_id,
                                                              Page page) {
  KLPLAN_TRY(const StoredModel stored, store_.GetModel(model_id));
  KLPLAN_TRY(std::vector<v1::Solve> solves, store_.ListSolves(stored.key, page));
  for (v1::Solve& solve : solves) {
    if (!HasEnded(solve)) solve = FindLocalSolve(solve.solve_id()).value_or(solve);
  }
  return solves;
}

SolveQueue::SolveCounts SolveQueue::GetSolveCounts() {
  const std::scoped_lock lock(mutex_);
  SolveCounts counts = counts_;
  for (const auto& job : jobs_) counts.running += HasEnded(job->solve) ? 0 : 1;
  return counts;
}

}  // namespace klplan
