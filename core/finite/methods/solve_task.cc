#include "core/finite/methods/solve_task.h"

#include <absl/time/clock.h>
#include <fmt/format.h>

#include "core/finite/methods/composition.h"
#include "core/finite/methods/green.h"
#include "core/finite/methods/inverse.h"
#include "core/finite/methods/mdp_embedding.h"
#include "core/finite/methods/z_learning.h"

namespace klplan::finite {
namespace {

absl::StatusOr<SolveResult> SolveByMethod(const Model* dynamics, Rows samples,
                                          const v1::TaskSpec& task, const SolveContext& context) {
  if (task.method() == "z_learning")
    return RunZLearning(dynamics, std::move(samples), task, context);
  KLPLAN_TRY(Problem problem, Problem::Create(*dynamics, task, context.max_memory_bytes));
  KLPLAN_CHECK(CheckAllStatesHaveTransitions(problem));
  const double tolerance = task.solver().tolerance();
  if (task.method() == "inverse")
    return InferCosts(std::move(problem), std::move(samples), context);
  if (task.method() == "green") return SolveWithGreenBasis(problem, task.green().rank(), context);
  if (task.method() == "embedding") {
    return SolveByEmbedding(problem, task.embedding().cost_scale(), tolerance, context);
  }
  return SolveExactly(problem, tolerance, context);
}

absl::StatusOr<SolveResult> FinalizeResult(SolveResult result, absl::Time start_time) {
  Problem& problem = result.policy.problem;
  const auto values = result.policy.values.col(0).array();
  if (result.policy.values.hasNaN() || (values == -kInfinity).any()) {
    return MakeFailedPreconditionError("The cost-to-go overflows. Scale the costs down.");
  }
  problem.costs_by_step = Matrix();
  problem.final_costs = Vector();
  const auto bytes = static_cast<double>(result.policy.GetMemoryBytes());
  if (bytes > kMaxPolicyBytes) return MakeMemoryLimitError("The policy", bytes, kMaxPolicyBytes);

  const auto is_unreachable = values == kInfinity && problem.stage.terminal_costs.array().isNaN();
  v1::FiniteReport& report = *result.report.mutable_finite();
  report.set_states(problem.GetStateNames().size());
  // A learned policy has no reachability information.
  report.set_unreachable_states(result.policy.is_value_identified.empty() ? is_unreachable.count()
                                                                          : 0);
  if (report.unreachable_states() > 0) {
    Index first = 0;
    is_unreachable.cast<int>().maxCoeff(&first);
    result.report.add_warnings(fmt::format(
        "{} of the states, such as {}, cannot {}. Their cost-to-go is infinite.",
        is_unreachable.count(), problem.GetStateNames().GetQuotedName(first),
        problem.criterion == Criterion::kFirstExit ? "reach a goal for sure"
                                                   : "avoid forbidden states and dead ends"));
  }
  result.report.set_seconds(absl::ToDoubleSeconds(absl::Now() - start_time));
  return result;
}

}  // namespace

std::optional<v1::UploadRole> GetSampleRole(const v1::TaskSpec& task) {
  if (task.method() == "inverse") return v1::UPLOAD_ROLE_EXPERT;
  if (task.method() == "z_learning") return v1::UPLOAD_ROLE_EXPERIENCE;
  return std::nullopt;
}

absl::StatusOr<SolveResult> SolveTask(const Model* dynamics, Rows samples, const v1::TaskSpec& task,
                                      const SolveContext& context) {
  const absl::Time start_time = absl::Now();
  KLPLAN_TRY(SolveResult result, SolveByMethod(dynamics, std::move(samples), task, context));
  return FinalizeResult(std::move(result), start_time);
}

absl::StatusOr<SolveResult> SolveDerivedTask(const std::vector<const Policy*>& components,
                                             const v1::TaskSpec& task) {
  const absl::Time start_time = absl::Now();
  KLPLAN_TRY(SolveResult result, task.has_basis() ? SolveFromGreenBasis(*components.front(), task)
                                                  : ComposePolicies(components, task));
  return FinalizeResult(std::move(result), start_time);
}

}  // namespace klplan::finite
