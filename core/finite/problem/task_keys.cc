#include "core/finite/problem/task_keys.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/finite/kind.h"
#include "core/task/discount.h"

namespace klplan::finite {
namespace {

using Keys = std::vector<std::string_view>;

constexpr uint32_t kMaxHorizonSteps = 1'000'000;
constexpr int kMaxComponentCount = 256;
constexpr uint32_t kMaxRank = 200;

// Returns the first set field whose membership in `keys` equals `listed`, or an empty string.
std::string FindFirstKey(const google::protobuf::Message& message, const Keys& keys, bool listed) {
  std::vector<const google::protobuf::FieldDescriptor*> set_fields;
  message.GetReflection()->ListFields(message, &set_fields);
  for (const auto* field : set_fields) {
    if ((std::ranges::count(keys, field->name()) > 0) == listed) return field->name();
  }
  return "";
}

absl::Status CheckAllowedKeys(const google::protobuf::Message& message, const std::string& subject,
                              const Keys& keys) {
  const std::string key = FindFirstKey(message, keys, false);
  if (key.empty()) return absl::OkStatus();
  return MakeInvalidArgumentError("{} takes no `{}`. Its keys are {}.", subject, key,
                                  fmt::join(keys, ", "));
}

absl::Status CheckNoFiniteKeys(const v1::TaskSpec& task) {
  std::string key = FindFirstKey(task,
                                 {"shortest_path", "state_costs", "terminal_costs", "final_costs",
                                  "basis", "embedding", "z_learning", "green"},
                                 true);
  if (task.finite_horizon().steps() != 0) key = "finite_horizon.steps";
  if (task.solver().tolerance() != 0) key = "solver.tolerance";
  for (const v1::Terminal& terminal : task.terminal()) {
    if (!terminal.states().empty()) key = "terminal.states";
  }
  if (key.empty()) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "`{}` is for finite models, and this one is continuous. See docs/tasks.md.", key);
}

absl::Status CheckComposition(const v1::TaskSpec& task) {
  KLPLAN_CHECK(CheckAllowedKeys(task, "A task with `compose`", {"compose", "first_exit"}));
  if (task.compose_size() > kMaxComponentCount) {
    return MakeInvalidArgumentError("compose has at most {} tasks.", kMaxComponentCount);
  }
  bool has_positive_weight = false;
  for (const v1::Component& component : task.compose()) {
    if (!std::isfinite(component.weight()) || component.weight() < 0) {
      return MakeInvalidArgumentError("compose: a weight is {}, but none may be negative.",
                                      component.weight());
    }
    has_positive_weight = has_positive_weight || !component.has_weight() || component.weight() > 0;
  }
  return has_positive_weight ? absl::OkStatus()
                             : MakeInvalidArgumentError("compose: every weight is zero.");
}

absl::Status CheckTerminals(const v1::TaskSpec& task) {
  for (const v1::Terminal& terminal : task.terminal()) {
    if (terminal.when().empty() == terminal.states().empty()) {
      return MakeInvalidArgumentError(
          "Each terminal needs `states` or else `when`, as in {{states: [goal]}}.");
    }
  }
  const bool has_terminal_states = !task.terminal().empty() || !task.terminal_costs().empty();
  if (task.has_average() && has_terminal_states) {
    return MakeInvalidArgumentError(
        "terminal cannot be used under average, where a run never ends.");
  }
  if ((task.has_first_exit() || task.has_basis()) && !has_terminal_states) {
    return MakeInvalidArgumentError(
        "first_exit has no way out. Add one, as in `terminal: [{{states: [goal]}}]`.");
  }
  return absl::OkStatus();
}

absl::Status CheckCriterion(const v1::TaskSpec& task) {
  if (task.criterion_case() == v1::TaskSpec::CRITERION_NOT_SET) {
    return MakeInvalidArgumentError(
        "The task has no criterion. Add `discounted: {{factor: 0.9}}`, `average: {{}}`, "
        "`first_exit: {{}}` or `finite_horizon: {{steps: 50}}`.");
  }
  const double factor = ComputeDiscountFactor(task.discounted(), 1);
  if (task.has_discounted() && !(factor > 0 && factor < 1)) {
    return MakeInvalidArgumentError(
        "discounted needs a factor between 0 and 1, or a rate for each step above 0.");
  }
  const v1::FiniteHorizon& horizon = task.finite_horizon();
  if (task.has_finite_horizon() &&
      (horizon.seconds() != 0 || horizon.steps() == 0 || horizon.steps() > kMaxHorizonSteps)) {
    return MakeInvalidArgumentError(
        "On a finite model, finite_horizon needs `steps`, from 1 to {}.", kMaxHorizonSteps);
  }
  if (!task.has_finite_horizon() && !(task.final_cost().empty() && task.final_costs().empty())) {
    return MakeInvalidArgumentError(
        "A final cost needs `finite_horizon`. For a cost on exit, use `terminal`.");
  }
  return CheckTerminals(task);
}

absl::Status CheckMethod(const v1::ModelSpec& model, const v1::TaskSpec& task) {
  const std::string& method = task.method();
  const Keys methods = model.has_mdp() ? Keys{"embedding"} : Keys{"z_learning", "green", "inverse"};
  if (!method.empty() && std::ranges::count(methods, method) == 0) {
    return MakeInvalidArgumentError(
        "The method \"{:.64}\" is not one of this {}'s: {}. Leave it out to solve exactly.", method,
        GetKindName(model), fmt::join(methods, ", "));
  }
  Keys other_method_keys = {"embedding", "z_learning", "green"};
  std::erase(other_method_keys, method);
  if (const std::string key = FindFirstKey(task, other_method_keys, true); !key.empty()) {
    return MakeInvalidArgumentError("`{0}` needs `method: {0}`.", key);
  }
  if (method == "green" && (!task.has_first_exit() || task.green().rank() > kMaxRank)) {
    return MakeInvalidArgumentError("`method: green` needs `first_exit`, and a rank up to {}.",
                                    kMaxRank);
  }
  if (method == "z_learning" && !task.has_first_exit() && !task.has_discounted()) {
    return MakeInvalidArgumentError("`method: z_learning` needs `first_exit` or `discounted`.");
  }
  if (method == "inverse") {
    KLPLAN_CHECK(
        CheckAllowedKeys(task, "`method: inverse`, which finds the costs,",
                         {"method", "first_exit", "discounted", "average", "terminal", "solver"}));
  }
  for (const auto& [key, number] :
       {std::pair{"solver.tolerance", task.solver().tolerance()},
        {"embedding.cost_scale", task.embedding().cost_scale()},
        {"z_learning.rate_constant", task.z_learning().rate_constant()}}) {
    if (!std::isfinite(number) || number < 0)
      return MakeInvalidArgumentError("{} must be above zero.", key);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTask(const v1::ModelSpec& model, const v1::TaskSpec& task) {
  if (model.has_graph()) {
    KLPLAN_CHECK(CheckAllowedKeys(task, "A graph's task", {"shortest_path", "forbidden"}));
    if (!task.shortest_path().goals().empty()) return absl::OkStatus();
    return MakeInvalidArgumentError(
        "A graph's task needs a goal, as in `shortest_path: {{goals: [1]}}`.");
  }
  if (model.has_mdp() && (task.has_basis() || !task.compose().empty())) {
    return MakeInvalidArgumentError(
        "An MDP's equation is not linear, so its solutions cannot be mixed. A chain's can.");
  }
  if (!task.compose().empty()) return CheckComposition(task);
  if (!IsFinite(model)) return CheckNoFiniteKeys(task);
  if (task.has_basis()) {
    KLPLAN_CHECK(CheckAllowedKeys(task, "A task with `basis`",
                                  {"basis", "first_exit", "terminal", "terminal_costs"}));
    KLPLAN_CHECK(CheckAllowedKeys(task.basis(), "`basis`", {"task", "policy_version"}));
    return CheckTerminals(task);
  }
  KLPLAN_CHECK(
      CheckAllowedKeys(task, fmt::format("This {}'s task", GetKindName(model)),
                       {"cost", "state_costs", "discounted", "average", "first_exit",
                        "finite_horizon", "terminal", "terminal_costs", "forbidden", "final_cost",
                        "final_costs", "method", "embedding", "z_learning", "green", "solver"}));
  KLPLAN_CHECK(
      CheckAllowedKeys(task.solver(), "A finite model's `solver`", {"tolerance", "max_memory_mb"}));
  KLPLAN_CHECK(CheckCriterion(task));
  return CheckMethod(model, task);
}

}  // namespace klplan::finite
