#include <google/protobuf/text_format.h>

#include "core/policy/file.h"
#include "klplan/local_policy.h"
#include "tests/fuzz/targets.h"

namespace klplan::fuzz {

void LoadPolicyFile(std::string_view input) {
  robot::LocalPolicy::FromBytes(input).IgnoreError();
  stored::v1::PolicyFile body;
  const std::string bytes(input);
  if (!google::protobuf::TextFormat::ParseFromString(bytes, &body) && !body.ParseFromString(bytes))
    return;
  auto policy = robot::LocalPolicy::FromBytes(EncodePolicyFile(body).value());
  if (!policy.ok()) return;
  const Spaces spaces = Spaces::Create(body.policy().model()).value();
  const std::vector<double> recent(spaces.CountPendingActions() * spaces.action.size());
  for (const double fraction : {0.5, 0.1, 1.0, -1e9}) {
    const BoundedVector state =
        spaces.state.MapFromUnitCube(BoundedVector::Constant(spaces.state.size(), fraction));
    const robot::Action action =
        policy->Query({state.data(), spaces.state.axes.size()}, recent, std::abs(fraction)).action;
    for (int i = 0; i < spaces.action.size(); ++i) {
      const ActionAxis& axis = spaces.action.axes[i];
      if (!std::isfinite(action[i]) || action[i] < axis.min || action[i] > axis.max) std::abort();
    }
  }
}

}  // namespace klplan::fuzz
