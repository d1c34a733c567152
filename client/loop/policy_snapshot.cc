#include "client/loop/policy_snapshot.h"

#include <google/protobuf/util/message_differencer.h>

#include "client/onboard/describe.h"
#include "client/sleep.h"

namespace klplan::robot {
namespace {

using google::protobuf::util::MessageDifferencer;

constexpr auto kVersionPollInterval = std::chrono::milliseconds(500);

absl::StatusOr<v1::PolicyInfo> FetchPolicyInfo(Client& client,
                                               const v1::GetPolicyRequest& request) {
  return client.Call(&v1::PolicyService::Stub::GetPolicy, request);
}

// Returns `info` without its mutable fields, for comparing versions.
v1::PolicyInfo ClearMutableFields(v1::PolicyInfo info) {
  info.clear_served();
  info.clear_defect();
  info.mutable_model()->clear_action();
  return info;
}

}  // namespace

v1::GetPolicyRequest MakePolicyRequest(const LoopSettings& options) {
  v1::GetPolicyRequest request;
  request.set_model_id(options.model_id);
  request.set_task(options.task);
  request.set_policy_version(options.version);
  return request;
}

absl::Status PolicyIdentity::VerifyUnchanged(Client& client) const {
  KLPLAN_TRY(const v1::PolicyInfo current_info, FetchPolicyInfo(client, request));
  if (MessageDifferencer::Equals(ClearMutableFields(current_info), ClearMutableFields(info))) {
    return absl::OkStatus();
  }
  return MakeFailedPreconditionError(
      "Version {} of model \"{}\" is no longer the policy that this loop connected to: the server "
      "has other data now. Connect again to accept it.",
      request.policy_version(), request.model_id());
}

absl::StatusOr<std::unique_ptr<PolicySnapshot>> PolicySnapshot::FetchSnapshot(
    Client& client, const LoopSettings& options, v1::GetPolicyRequest request) {
  KLPLAN_TRY(const v1::PolicyInfo info, FetchPolicyInfo(client, request));
  request.set_policy_version(info.policy_version());
  auto snapshot = std::make_unique<PolicySnapshot>();
  snapshot->identity = std::make_shared<PolicyIdentity>(PolicyIdentity{request, info});
  KLPLAN_TRY(snapshot->description,
             MakeDescription(options.model_id, info.task(), info.policy_version(), info.model(),
                             info.spec()));
  KLPLAN_CHECK(snapshot->description.Check(options.expected));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(info.model()));
  snapshot->action_limits = spaces.action;
  if (options.local_copy) {
    KLPLAN_TRY(const std::string file, client.ExportPolicy(request));
    KLPLAN_TRY(snapshot->local_copy, LocalPolicy::FromBytes(file));
  }
  return snapshot;
}

PolicyVersionWatcher::PolicyVersionWatcher(const LoopSettings& options,
                                           std::shared_ptr<const PolicyIdentity> identity)
    : options_(options),
      identity_(std::move(identity)),
      thread_([this](const std::stop_token& stop) {
        Client client(options_.endpoint, {.stop = stop});
        while (SleepUnlessStopped(stop, kVersionPollInterval))
          last_status_.SetStatus(PollVersion(client));
      }) {}

void PolicyVersionWatcher::SwapIfUpdated(std::unique_ptr<PolicySnapshot>& current) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && std::exchange(has_pending_snapshot_, false)) current.swap(standby_snapshot_);
}

absl::Status PolicyVersionWatcher::PollVersion(Client& client) {
  client.WaitForConnection(kVersionPollInterval / 5);
  const v1::GetPolicyRequest request =
      options_.follow ? MakePolicyRequest(options_) : identity_->request;
  const absl::StatusOr<v1::PolicyInfo> info = FetchPolicyInfo(client, request);
  // AsyncQueryChannel queries the same version, and reports the same error.
  if (!info.ok()) return options_.follow ? info.status() : absl::OkStatus();
  const bool is_same_version = info->policy_version() == identity_->request.policy_version();
  std::unique_ptr<PolicySnapshot> snapshot;
  if (!is_same_version ||
      !std::ranges::equal(info->model().action(), identity_->info.model().action(),
                          MessageDifferencer::Equals)) {
    if (is_same_version) KLPLAN_CHECK(identity_->VerifyUnchanged(client));
    KLPLAN_TRY(snapshot, PolicySnapshot::FetchSnapshot(client, options_, request));
    identity_ = snapshot->identity;
  }
  const std::scoped_lock lock(mutex_);
  if (snapshot || !has_pending_snapshot_) {
    has_pending_snapshot_ = snapshot != nullptr;
    standby_snapshot_.swap(snapshot);
  }
  return absl::OkStatus();
}

}  // namespace klplan::robot
