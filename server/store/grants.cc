// The store's tokens.
#include "server/operation/log.h"
#include "server/store/change.h"

namespace klplan {

absl::Status Store::AddGrant(const stored::v1::Grant& grant, const std::string& request_id) {
  const std::string& name = grant.token().name();
  int64_t added = 0;
  KLPLAN_CHECK(RunWriteTransaction([&](Change& change) {
    change.model_id = name;
    return change.RunIdempotently("issue", request_id, nullptr, [&]() -> absl::Status {
      KLPLAN_TRY(added, change.sql.QueryInteger(
                            "INSERT INTO grants VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1",
                            {name, SerializeWithChecksum(grant)}));
      change.notifications.insert(kGrantsNotification);
      if (added != 0) return absl::OkStatus();
      return MakeError(absl::StatusCode::kAlreadyExists,
                       "A token is named \"{}\" already. Revoke it, or choose another name.", name);
    });
  }));
  if (added != 0) return absl::OkStatus();
  return MakeError(
      absl::StatusCode::kAlreadyExists,
      "An earlier try of this call issued the token \"{}\", and its secret is not kept. "
      "Revoke it, and issue it again.",
      name);
}

absl::StatusOr<bool> Store::DeleteGrant(const std::string& name, const std::string& request_id) {
  int64_t deleted = 0;
  KLPLAN_CHECK(RunWriteTransaction([&](Change& change) {
    change.model_id = name;
    return change.RunIdempotently("revoke", request_id, nullptr, [&]() -> absl::Status {
      KLPLAN_TRY(deleted,
                 change.sql.QueryInteger("DELETE FROM grants WHERE name = $1 RETURNING 1", {name}));
      change.notifications.insert(kGrantsNotification);
      if (deleted != 0) return absl::OkStatus();
      return MakeError(absl::StatusCode::kNotFound,
                       "No token is named \"{:.128}\". See `klplan tokens`.", name);
    });
  }));
  return deleted != 0;
}

absl::StatusOr<std::vector<stored::v1::Grant>> Store::ListGrants() {
  std::vector<stored::v1::Grant> grants;
  KLPLAN_CHECK(Query("SELECT name, record FROM grants ORDER BY name", {}, [&](const SqlRow& row) {
    if (!row.ParseWithChecksum(1, "token", grants.emplace_back()).ok()) {
      grants.pop_back();
      Log(Severity::kError, "token_damaged", {{"name", row.GetBytes(0)}});
    }
    return absl::OkStatus();
  }));
  return grants;
}

}  // namespace klplan
