#include "server/models/export.h"

#include <algorithm>

#include <google/protobuf/util/message_differencer.h>

#include "core/finite/kind.h"
#include "core/policy/file.h"

namespace klplan {

absl::StatusOr<std::string> ExportPolicyFile(Backend& backend, const PolicyName& name) {
  // Reads the key first: versions are never reused, so a recreated model cannot have this version.
  KLPLAN_TRY(const StoredModel model, backend.store->GetModel(name.model_id));
  KLPLAN_TRY(const v1::PolicyInfo info, backend.catalog.GetPolicy(name));
  KLPLAN_CHECK(RequireContinuousModel(info.model(), "A policy file"));
  stored::v1::PolicyFile file;
  file.set_model_id(name.model_id);
  file.set_task(info.task());
  file.set_policy_version(info.policy_version());
  KLPLAN_TRY(*file.mutable_policy(), backend.store->ReadPolicy(model.key, info.policy_version()));
  const auto& actions = info.model().action();
  if (!std::ranges::equal(actions, file.policy().model().action(),
                          google::protobuf::util::MessageDifferencer::Equals)) {
    *file.mutable_current_actions() = actions;
  }
  return EncodePolicyFile(file);
}

}  // namespace klplan
