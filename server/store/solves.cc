// The store's solves, and the queue from which servers lease them.
#include "server/models/names.h"
#include "server/store/change.h"

namespace klplan {
namespace {

absl::Status MakeSolveNotFoundError(uint32_t solve_id) {
  return MakeError(absl::StatusCode::kNotFound, "There is no solve {}. See `klplan solves ID`.",
                   solve_id);
}

absl::Status UpdateSolve(Sql& sql, const v1::Solve& solve) {
  return sql.Run("UPDATE solves SET info = $2 WHERE id = $1",
                 {solve.solve_id(), SerializeWithChecksum(solve)});
}

v1::Solve MakeQueuedSolve(int64_t id, const v1::StartSolveRequest& request) {
  v1::Solve solve;
  solve.set_solve_id(id);
  solve.set_model_id(request.model_id());
  solve.set_task(GetTaskNameOrDefault(request.task()));
  solve.set_state(v1::Solve::STATE_QUEUED);
  return solve;
}

// Parses the columns that AcquireSolveLease's statement returns.
LeasedSolve ReadLeasedSolve(const SqlRow& row) {
  LeasedSolve leased;
  leased.lease = {{row.GetInteger(0)}, static_cast<uint32_t>(row.GetInteger(1)), row.GetInteger(2)};
  leased.interruption_count = row.GetInteger(3);
  stored::v1::SolveOrder job_spec;
  const absl::Status parse_status =
      row.ParseWithChecksum(4, fmt::format("solve {}", row.GetInteger(1)), job_spec);
  leased.solve = MakeQueuedSolve(row.GetInteger(1), job_spec.request());
  leased.solve.set_state(v1::Solve::STATE_RUNNING);
  leased.job_spec = parse_status.ok() ? absl::StatusOr<stored::v1::SolveOrder>(std::move(job_spec))
                                      : parse_status;
  return leased;
}

}  // namespace

absl::StatusOr<uint32_t> Store::AddSolve(ModelKey model, const stored::v1::SolveOrder& job_spec,
                                         int max_queued_solves) {
  v1::Solve solve;
  KLPLAN_CHECK(RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently(
        "solve", job_spec.request().request_id(), &solve, [&]() -> absl::Status {
          // The counter stays locked until the commit, so the count that follows is exact.
          KLPLAN_TRY(const int64_t id, change.IncrementCounter("solves"));
          KLPLAN_TRY(const int64_t queued_count,
                     change.sql.QueryInteger("SELECT count(*) FROM queue"));
          if (queued_count >= max_queued_solves) {
            return MakeError(
                absl::StatusCode::kResourceExhausted,
                "{} solves are waiting or running, which is the limit. Try again later.",
                queued_count);
          }
          solve = MakeQueuedSolve(id, job_spec.request());
          change.notifications.insert(kQueueNotification);
          KLPLAN_CHECK(change.sql.Run("INSERT INTO solves VALUES ($1, $2, $3)",
                                      {model.value, id, SerializeWithChecksum(solve)}));
          return change.sql.Run("INSERT INTO queue VALUES ($1, $2, 0, 0, 0, $3, $4)",
                                {model.value, id, "", SerializeWithChecksum(job_spec)});
        });
  }));
  return solve.solve_id();
}

absl::StatusOr<std::optional<LeasedSolve>> Store::AcquireSolveLease(
    std::chrono::milliseconds lease_duration) {
  const std::string statement = fmt::format(
      "UPDATE queue SET claims = claims + 1, lease_end = {0} + $1, progress = $2 WHERE solve = "
      "(SELECT solve FROM queue AS head WHERE lease_end < {0} AND solve = "
      "(SELECT min(solve) FROM queue WHERE model = head.model) ORDER BY solve LIMIT 1{1}) "
      "RETURNING model, solve, claims, claims - releases - 1, record",
      database_->dialect().now, database_->dialect().skip_locked);
  std::optional<LeasedSolve> leased;
  const std::scoped_lock lock(lease_mutex_);
  KLPLAN_CHECK(RunWriteTransaction([&](Change& change) -> absl::Status {
    // These leases are stale: their owner has exited, since this server holds the directory lock.
    if (!shared() && !has_acquired_lease_) {
      KLPLAN_CHECK(change.sql.Run("UPDATE queue SET lease_end = 0 WHERE lease_end > 0"));
    }
    return change.sql.Query(statement, {int64_t{lease_duration.count()}, ""},
                            [&](const SqlRow& row) {
                              leased = ReadLeasedSolve(row);
                              change.notifications.insert(kQueueNotification);
                              return absl::OkStatus();
                            });
  }));
  has_acquired_lease_ = true;
  return leased;
}

// Uses a reader connection, since uploads could occupy the writers until the lease expires.
absl::StatusOr<bool> Store::RenewLease(const JobLease& lease,
                                       std::chrono::milliseconds lease_duration,
                                       const std::string& progress) {
  KLPLAN_TRY(const int64_t owns_lease,
             shared()
                 ? QueryInteger(fmt::format("UPDATE queue SET lease_end = {} + $3, progress = $4 "
                                            "WHERE solve = $1 AND claims = $2 AND lease_end > 0 "
                                            "RETURNING 1",
                                            database_->dialect().now),
                                {lease.solve_id, lease.fencing_token,
                                 int64_t{lease_duration.count()}, progress})
                 : QueryInteger("SELECT 1 FROM queue WHERE solve = $1 AND claims = $2 AND "
                                "lease_end > 0",
                                {lease.solve_id, lease.fencing_token}));
  return owns_lease != 0;
}

absl::Status Store::ReleaseLease(const JobLease& lease) {
  return RunWriteTransaction([&](Change& change) {
    change.notifications.insert(kQueueNotification);
    return change.sql.Run(
        "UPDATE queue SET lease_end = 0, releases = releases + 1 WHERE solve = $1 AND claims = $2",
        {lease.solve_id, lease.fencing_token});
  });
}

absl::StatusOr<v1::Solve> Store::EndSolve(const JobLease& lease, v1::Solve solve,
                                          const std::optional<NewPolicy>& policy, bool serve) {
  const std::string record = policy ? SerializeWithChecksum(*policy->record) : "";
  KLPLAN_CHECK(RunModelTransaction(lease.model, [&](Change& change) -> absl::Status {
    // Checks the fencing token and publishes in one transaction.
    KLPLAN_TRY(
        const int64_t owns_lease,
        change.sql.QueryInteger("DELETE FROM queue WHERE solve = $1 AND claims = $2 RETURNING 1",
                                {lease.solve_id, lease.fencing_token}));
    if (owns_lease == 0)
      return absl::AbortedError("The solve was cancelled, or another server took it.");
    change.notifications.insert(kQueueNotification);
    if (policy) {
      KLPLAN_TRY(const int64_t version, change.IncrementCounter("versions of " + change.model_id));
      solve.set_policy_version(version);
      v1::PolicyInfo info = policy->info;
      info.set_policy_version(version);
      KLPLAN_CHECK(change.sql.Run(
          "INSERT INTO policies VALUES ($1, $2, $3, $4, $5)",
          {lease.model.value, version, policy->solve_key, SerializeWithChecksum(info), record}));
    }
    if (serve) {
      KLPLAN_TRY(v1::ServedVersion served_version, change.GetServedVersion(solve.task()));
      if (!served_version.held()) {
        served_version.set_task(solve.task());
        served_version.set_policy_version(solve.policy_version());
        KLPLAN_CHECK(change.SetServedVersion(served_version));
      }
      solve.set_served(served_version.policy_version() == solve.policy_version());
    }
    return UpdateSolve(change.sql, solve);
  }));
  return solve;
}

absl::StatusOr<bool> Store::CancelSolve(uint32_t solve_id) {
  KLPLAN_TRY(v1::Solve solve, GetSolve(solve_id));
  solve.clear_progress();
  SetSolveError(absl::CancelledError("The solve was cancelled."), solve);
  KLPLAN_TRY(const int64_t model,
             QueryInteger("SELECT model FROM solves WHERE id = $1", {solve_id}));
  int64_t removed = 0;
  KLPLAN_CHECK(RunModelTransaction({model}, [&](Change& change) -> absl::Status {
    KLPLAN_TRY(removed, change.sql.QueryInteger("DELETE FROM queue WHERE solve = $1 RETURNING 1",
                                                {solve_id}));
    change.notifications.insert(kQueueNotification);
    return removed == 0 ? absl::OkStatus() : UpdateSolve(change.sql, solve);
  }));
  return removed != 0;
}

absl::StatusOr<v1::Solve> Store::GetSolve(uint32_t solve_id) {
  KLPLAN_TRY(std::vector<v1::Solve> found, ReadSolves("id = $1", {solve_id}));
  if (found.empty()) return MakeSolveNotFoundError(solve_id);
  return std::move(found.front());
}

absl::StatusOr<std::vector<v1::Solve>> Store::ListSolves(ModelKey model, Page page) {
  return ReadSolves("solves.model = $1 AND id > $2 ORDER BY id LIMIT $3",
                    {model.value, page.after, page.size});
}

absl::StatusOr<int64_t> Store::CountQueuedSolves() {
  return QueryInteger(
      fmt::format("SELECT count(*) FROM queue WHERE lease_end < {}", database_->dialect().now), {});
}

absl::StatusOr<std::vector<v1::Solve>> Store::ReadSolves(const char* where,
                                                         const SqlValues& values) {
  const std::string statement = fmt::format(
      "SELECT id, info, CASE WHEN lease_end >= {} THEN 1 ELSE 0 END, progress "
      "FROM solves LEFT JOIN queue ON solve = id WHERE {}",
      database_->dialect().now, where);
  std::vector<v1::Solve> solves;
  KLPLAN_CHECK(Query(statement, values, [&](const SqlRow& row) -> absl::Status {
    v1::Solve& solve = solves.emplace_back();
    KLPLAN_CHECK(row.ParseWithChecksum(1, fmt::format("solve {}", row.GetInteger(0)), solve));
    if (row.GetInteger(2) != 0) {
      solve.set_state(v1::Solve::STATE_RUNNING);
      solve.set_progress(std::string(row.GetBytes(3)));
    }
    return absl::OkStatus();
  }));
  return solves;
}

void SetSolveError(const absl::Status& error, v1::Solve& solve) {
  solve.set_state(absl::IsCancelled(error) ? v1::Solve::STATE_CANCELLED : v1::Solve::STATE_FAILED);
  solve.set_error(GetStatusMessage(error));
  solve.set_error_code(error.raw_code());
}

}  // namespace klplan
