#include "core/finite/methods/composition.h"

#include <fmt/format.h>

#include "core/finite/log_sum.h"

namespace klplan::finite {
namespace {

absl::Status CheckComposable(const Policy& component, const Policy& first) {
  const StageProblem& stage = component.problem.stage;
  const StageProblem& first_stage = first.problem.stage;
  if (component.problem.criterion != Criterion::kFirstExit || component.origin != Origin::kExact) {
    return MakeFailedPreconditionError(
        "only tasks that were solved exactly, under `first_exit`, can be mixed.");
  }
  if (component.GetStateNames() != first.GetStateNames() ||
      (stage.dynamics != first_stage.dynamics && *stage.dynamics != *first_stage.dynamics)) {
    return MakeFailedPreconditionError(
        "it was solved on other uploads than the first. Solve both again.");
  }
  if ((stage.terminal_costs.array().isNaN() != first_stage.terminal_costs.array().isNaN()).any()) {
    return MakeFailedPreconditionError(
        "its terminal states are not the first's. End both at the same states, and give a high "
        "cost to those that one should avoid.");
  }
  if ((stage.terminal_costs.array().isNaN() && stage.costs.array() != first_stage.costs.array())
          .any()) {
    return MakeFailedPreconditionError(
        "its running cost is not the first's. Only terminal costs may differ.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SolveResult> ComposePolicies(const std::vector<const Policy*>& components,
                                            const v1::TaskSpec& task) {
  SolveResult result;
  Policy& composite = result.policy;
  composite.problem = components.front()->problem;
  composite.values.setConstant(composite.GetStateNames().size(), 1, kInfinity);
  for (int i = 0; i < task.compose_size(); ++i) {
    KLPLAN_CHECK(AnnotateStatus(fmt::format("compose, task {}", i + 1),
                                CheckComposable(*components[i], *components[0])));
    const v1::Component& component = task.compose(i);
    const double weight_cost = component.has_weight() ? -std::log(component.weight()) : 0;
    composite.values = composite.values.binaryExpr(
        components[i]->values,
        [&](double sum, double value) { return ComputeSoftMinimum(sum, value + weight_cost); });
  }
  Vector& terminal_costs = composite.problem.stage.terminal_costs;
  terminal_costs = terminal_costs.array().isNaN().select(terminal_costs, composite.values.col(0));
  result.report.set_converged(true);
  result.report.set_residual(ComputeBellmanResidual(composite));
  return result;
}

}  // namespace klplan::finite
