#include "server/models/catalog.h"

#include <algorithm>

#include "core/finite/kind.h"
#include "server/models/defects.h"
#include "server/models/names.h"

namespace klplan {
namespace {

// Stored uploads and clients depend on the model's names, their order and dt.
absl::Status CheckSameShape(const Spaces& before, const Spaces& after) {
  const auto same_state = [](const StateAxis& a, const StateAxis& b) {
    return a.name == b.name && (!a.periodic || !b.periodic || a.width() == b.width());
  };
  if (before.dt == after.dt && before.action.GetNames() == after.action.GetNames() &&
      std::ranges::equal(before.state.axes, after.state.axes, same_state)) {
    return absl::OkStatus();
  }
  return MakeFailedPreconditionError(
      "A model's names, their order, its angles' periods and dt are fixed. Create a new model.");
}

absl::Status CheckUpdate(const v1::ModelSpec& before, const v1::ModelSpec& after) {
  if (before.finite_case() != after.finite_case()) {
    return MakeFailedPreconditionError(
        "A model's kind is fixed, and this one's is {}. Create a new model.", GetKindName(before));
  }
  if (IsFinite(after)) return finite::CheckSpec(after);
  KLPLAN_TRY(const Spaces old_spaces, Spaces::Create(before));
  KLPLAN_TRY(const Spaces new_spaces, Spaces::Create(after));
  return CheckSameShape(old_spaces, new_spaces);
}

}  // namespace

absl::StatusOr<v1::Model> Catalog::CreateModel(const v1::CreateModelRequest& request) {
  KLPLAN_CHECK(CheckIdentifier("model ID", request.model_id()));
  KLPLAN_CHECK(IsFinite(request.spec()) ? finite::CheckSpec(request.spec())
                                        : Spaces::Create(request.spec()).status());
  KLPLAN_TRY(v1::Model created, store_.CreateModel(request));
  KLPLAN_CHECK(policies_.RefreshModel(request.model_id()));
  return created;
}

absl::StatusOr<v1::Model> Catalog::UpdateModel(const v1::UpdateModelRequest& request) {
  KLPLAN_TRY(StoredModel stored, store_.GetModel(request.model_id()));
  KLPLAN_CHECK(CheckUpdate(stored.model.spec(), request.spec()));
  KLPLAN_CHECK(store_.UpdateModel(stored.key, request));
  KLPLAN_CHECK(policies_.RefreshModel(request.model_id()));  // Applies the new action limits.
  *stored.model.mutable_spec() = request.spec();
  return stored.model;
}

absl::Status Catalog::DeleteModel(const v1::DeleteModelRequest& request) {
  KLPLAN_CHECK(store_.DeleteModel(request));
  return policies_.RefreshModel(request.model_id());
}

absl::StatusOr<v1::PolicyInfo> Catalog::GetPolicy(const PolicyName& name) {
  // Another replica may have just changed it.
  const absl::Status refresh_status = policies_.RefreshModel(name.model_id);
  // Clients call this before their first query, so it must also work without the database.
  if (absl::IsUnavailable(refresh_status)) {
    KLPLAN_TRY(std::optional<v1::PolicyInfo> cached, policies_.GetCachedPolicyInfo(name));
    if (cached) return *std::move(cached);
  }
  KLPLAN_CHECK(refresh_status);
  KLPLAN_TRY(const uint32_t version, policies_.ResolveVersion(name));
  KLPLAN_TRY(const auto found, ListPolicies(name.model_id, {.after = version - 1, .size = 1}));
  if (found.empty() || found.front().policy_version() != version)
    return MakeVersionNotFoundError(version);
  return found.front();
}

absl::StatusOr<std::vector<v1::PolicyInfo>> Catalog::ListPolicies(const std::string& model_id,
                                                                  Page page) {
  KLPLAN_TRY(const StoredModel stored, store_.GetModel(model_id));
  KLPLAN_TRY(std::vector<v1::PolicyInfo> policies, store_.ListPolicies(stored.key, page));
  for (v1::PolicyInfo& policy : policies) {
    policy.set_served(std::ranges::count(stored.model.served(), policy.policy_version(),
                                         &v1::ServedVersion::policy_version) > 0);
    DescribeActionRestriction(stored.model.spec(), policy);
  }
  return policies;
}

absl::StatusOr<v1::PolicyInfo> Catalog::ServePolicy(const v1::ServePolicyRequest& request) {
  if (request.policy_version() == 0 && !request.has_release_task()) {
    return MakeInvalidArgumentError("Give the policy_version to serve, or the task to release.");
  }
  KLPLAN_TRY(const StoredModel stored, store_.GetModel(request.model_id()));
  const PolicyName name{request.model_id(), request.release_task(), request.policy_version()};
  KLPLAN_TRY(v1::PolicyInfo info, GetPolicy(name));
  if (request.has_release_task()) {
    KLPLAN_CHECK(store_.UnpinVersion(stored.key, info.task(), request.request_id()));
  } else {
    // Loading first verifies the checksum, and avoids a cache miss on the next query.
    KLPLAN_CHECK(policies_.LoadPolicy(name).status());
    v1::ServedVersion served_version;
    served_version.set_task(info.task());
    served_version.set_policy_version(info.policy_version());
    served_version.set_held(true);
    KLPLAN_CHECK(store_.SetServedVersion(stored.key, served_version, request.request_id()));
  }
  KLPLAN_CHECK(policies_.RefreshModel(request.model_id()));
  info.set_served(true);
  return info;
}

}  // namespace klplan
