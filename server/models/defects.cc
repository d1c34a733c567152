#include "server/models/defects.h"

#include "core/expression/parser.h"
#include "core/finite/kind.h"
#include "core/policy/action_limits.h"
#include "core/policy/format.h"
#include "core/policy/value_bound.h"
#include "server/operation/log.h"

namespace klplan {
namespace {

void AppendDefect(const std::string& cause, v1::PolicyInfo& info) {
  info.set_defect(cause + " " + (info.defect().empty() ? "Solve the task again." : info.defect()));
}

// Solves of format 1 parsed a < x < b as (a < x) < b, so they solved a different task.
std::optional<std::string> FindMisparsedExpression(const v1::PolicyInfo& info) {
  const v1::TaskSpec& task = info.spec();
  std::vector<std::string> names = {"state", "t"};
  std::vector<std::string> expressions = {task.cost(), task.final_cost(), task.success()};
  expressions.append_range(task.forbidden());
  for (const v1::Terminal& terminal : task.terminal()) {
    expressions.append_range(std::array{terminal.when(), terminal.cost()});
  }
  for (const auto& [state, cost] : task.state_costs()) expressions.push_back(cost);
  for (const v1::StateSpec& state : info.model().state()) names.push_back(state.name());
  for (const v1::ActionSpec& action : info.model().action()) {
    names.push_back(action.name());
    for (const auto& [state, rate] : action.drives()) expressions.push_back(rate);
  }
  for (const std::string& expression : expressions) {
    if (bytecode::HasComparisonChain(expression, names)) {
      return fmt::format("The solve misread the chained comparison in \"{:.200}\".", expression);
    }
  }
  return std::nullopt;
}

absl::StatusOr<v1::PolicyInfo> InspectPolicy(Store& store, const UncheckedPolicy& unchecked) {
  KLPLAN_TRY(v1::PolicyInfo info, store.ReadPolicyInfo(unchecked.model, unchecked.version));
  info.clear_defect();  // Another replica may have just stored it.
  if (!IsFinite(info.model())) {
    KLPLAN_TRY(const stored::v1::Policy record,
               store.ReadPolicy(unchecked.model, unchecked.version));
    KLPLAN_TRY(const Policy policy, FromProto(record));
    if (const auto violation = FindValueBoundViolation(policy)) AppendDefect(*violation, info);
  }
  if (const auto misparse = FindMisparsedExpression(info)) AppendDefect(*misparse, info);
  return info;
}

}  // namespace

absl::Status CheckMigratedPolicies(Store& store) {
  KLPLAN_TRY(const std::vector<UncheckedPolicy> policies, store.ListUncheckedPolicies());
  if (policies.empty()) return absl::OkStatus();
  Log(Severity::kInfo, "checking_policies", {{"count", policies.size()}});
  for (const UncheckedPolicy& unchecked : policies) {
    const absl::StatusOr<v1::PolicyInfo> info = InspectPolicy(store, unchecked);
    if (absl::IsUnavailable(info.status())) return info.status();
    if (!info.ok()) continue;  // Deleted or corrupted, so it is never served.
    LogPolicyDefect(unchecked.model_id, *info);
    const absl::Status status = store.MarkPolicyChecked(unchecked.model, *info);
    if (!absl::IsNotFound(status)) KLPLAN_CHECK(status);
  }
  return absl::OkStatus();
}

void DescribeActionRestriction(const v1::ModelSpec& current_model, v1::PolicyInfo& info) {
  if (IsFinite(current_model)) return;
  const absl::StatusOr<Spaces> solved = Spaces::Create(info.model());
  const absl::StatusOr<Spaces> current = Spaces::Create(current_model);
  if (!solved.ok() || !current.ok() || !FindActionRestriction(solved->action, current->action)) {
    return;
  }
  *info.mutable_model()->mutable_action() = current_model.action();
  if (AllowsAllActions(current->action, solved->action)) return;
  AppendDefect(
      "It was solved for actions that the model no longer allows. Its answers are projected onto "
      "the current limits, under which it has not been validated.",
      info);
}

void LogPolicyDefect(const std::string& model_id, const v1::PolicyInfo& info) {
  if (info.defect().empty()) return;
  Log(Severity::kWarning, "policy_defect",
      {{"model", model_id}, {"version", info.policy_version()}, {"defect", info.defect()}});
}

}  // namespace klplan
