#include "klplan/local_policy.h"

#include "client/files/text.h"
#include "client/onboard/describe.h"
#include "core/policy/action_limits.h"
#include "core/policy/file.h"

namespace klplan::robot {

static_assert(static_cast<int>(ActionStatus::kOk) == static_cast<int>(Status::kFine));
static_assert(static_cast<int>(ActionStatus::kPastHorizon) ==
              static_cast<int>(Status::kPastHorizon));

struct LocalPolicy::Impl {
  Impl(Description policy_description, std::shared_ptr<const Policy> shared_policy)
      : description(std::move(policy_description)),
        policy(std::move(shared_policy)),
        controller(*policy) {}

  const Description description;
  const std::shared_ptr<const Policy> policy;
  Controller controller;
};

absl::StatusOr<LocalPolicy> LocalPolicy::Load(const std::string& path) {
  KLPLAN_TRY(const std::string bytes, ReadFile(path, kMaxPolicyFileBytes));
  absl::StatusOr<LocalPolicy> policy = FromBytes(bytes);
  KLPLAN_CHECK(AnnotateStatus(path, policy.status()));
  return policy;
}

absl::StatusOr<LocalPolicy> LocalPolicy::FromBytes(std::string_view bytes) {
  KLPLAN_TRY(const stored::v1::PolicyFile file, DecodePolicyFile(bytes));
  KLPLAN_TRY(Policy policy, ReadPolicyFromFile(file));
  KLPLAN_TRY(Description description,
             MakeDescription(file.model_id(), file.task(), file.policy_version(),
                             GetRestrictedModel(file), file.policy().task()));
  return LocalPolicy(
      std::make_unique<Impl>(std::move(description), std::make_shared<Policy>(std::move(policy))));
}

LocalPolicy::LocalPolicy(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
LocalPolicy::LocalPolicy(LocalPolicy&& other) noexcept = default;
LocalPolicy& LocalPolicy::operator=(LocalPolicy&& other) noexcept = default;
LocalPolicy::~LocalPolicy() = default;

LocalPolicy LocalPolicy::Clone() const {
  return LocalPolicy(std::make_unique<Impl>(impl_->description, impl_->policy));
}

const Description& LocalPolicy::description() const { return impl_->description; }

Answer LocalPolicy::Query(Values state, Values recent_actions, std::optional<double> time) {
  const Description& metadata = impl_->description;
  // Validates first, because the controller allocates its error messages.
  if (metadata.Accepts(state, recent_actions, time)) {
    if (const auto control_output = impl_->controller.EvaluateQuery(state, recent_actions, time);
        control_output.ok()) {
      return {Action(control_output->action.begin(), control_output->action.end()),
              static_cast<Status>(control_output->action_status), control_output->cost_to_go,
              metadata.policy_version};
    }
  }
  return {metadata.safe_action, Status::kBadQuery, 0, metadata.policy_version};
}

}  // namespace klplan::robot
