// The store's policies and served versions. EndSolve inserts the policies.
#include "server/store/change.h"

namespace klplan {
namespace {

constexpr const char* kSelectPolicyRecord =
    "SELECT version, record FROM policies WHERE model = $1 AND version = $2";

}  // namespace

absl::StatusOr<uint32_t> Store::FindPolicy(ModelKey model, const std::string& solve_key) {
  return QueryInteger("SELECT max(version) FROM policies WHERE model = $1 AND solve_key = $2",
                      {model.value, solve_key});
}

absl::StatusOr<std::vector<v1::PolicyInfo>> Store::ListPolicies(ModelKey model, Page page) {
  return QueryMessages<v1::PolicyInfo>(
      "policy version",
      "SELECT version, info FROM policies WHERE model = $1 AND version > $2 ORDER BY version "
      "LIMIT $3",
      {model.value, page.after, page.size});
}

absl::StatusOr<v1::PolicyInfo> Store::ReadPolicyInfo(ModelKey model, uint32_t version) {
  return QueryOneMessage<v1::PolicyInfo>(
      "policy version", "SELECT version, info FROM policies WHERE model = $1 AND version = $2",
      {model.value, version}, MakeVersionNotFoundError(version));
}

absl::StatusOr<stored::v1::Policy> Store::ReadPolicy(ModelKey model, uint32_t version) {
  return QueryOneMessage<stored::v1::Policy>("policy version", kSelectPolicyRecord,
                                             {model.value, version},
                                             MakeVersionNotFoundError(version));
}

absl::StatusOr<stored::v1::FinitePolicy> Store::ReadFinitePolicy(ModelKey model, uint32_t version) {
  return QueryOneMessage<stored::v1::FinitePolicy>("policy version", kSelectPolicyRecord,
                                                   {model.value, version},
                                                   MakeVersionNotFoundError(version));
}

absl::StatusOr<std::vector<UncheckedPolicy>> Store::ListUncheckedPolicies() {
  std::vector<UncheckedPolicy> policies;
  KLPLAN_CHECK(Query(
      "SELECT key, id, version FROM unchecked_policies JOIN models ON model = key ORDER BY id, "
      "version",
      {}, [&](const SqlRow& row) {
        policies.push_back({{row.GetInteger(0)},
                            std::string(row.GetBytes(1)),
                            static_cast<uint32_t>(row.GetInteger(2))});
        return absl::OkStatus();
      }));
  return policies;
}

absl::Status Store::MarkPolicyChecked(ModelKey model, const v1::PolicyInfo& info) {
  return RunModelTransaction(model, [&](Change& change) -> absl::Status {
    KLPLAN_CHECK(change.sql.Run("DELETE FROM unchecked_policies WHERE model = $1 AND version = $2",
                                {model.value, info.policy_version()}));
    if (info.defect().empty()) return absl::OkStatus();
    return change.sql.Run("UPDATE policies SET info = $3 WHERE model = $1 AND version = $2",
                          {model.value, info.policy_version(), SerializeWithChecksum(info)});
  });
}

absl::Status Store::SetServedVersion(ModelKey model, const v1::ServedVersion& served_version,
                                     const std::string& request_id) {
  return RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently("serve", request_id, nullptr,
                                  [&] { return change.SetServedVersion(served_version); });
  });
}

absl::Status Store::UnpinVersion(ModelKey model, const std::string& task,
                                 const std::string& request_id) {
  return RunModelTransaction(model, [&](Change& change) {
    return change.RunIdempotently("release", request_id, nullptr, [&]() -> absl::Status {
      KLPLAN_TRY(v1::ServedVersion served_version, change.GetServedVersion(task));
      if (!served_version.held()) return absl::OkStatus();
      served_version.set_held(false);
      return change.SetServedVersion(served_version);
    });
  });
}

}  // namespace klplan
