#include "core/methods/solve_task.h"

#include <absl/time/clock.h>

#include "core/methods/bases.h"
#include "core/methods/inverse.h"
#include "core/methods/riccati.h"
#include "core/methods/samples.h"
#include "core/solvers/problem_preparation.h"
#include "core/task/condition_checks.h"

namespace klplan {
namespace {

// The Riccati recursion has no rollouts that could widen the search over an unbounded action.
constexpr double kRiccatiActionRadiusFactor = 3;

absl::StatusOr<SolveResult> SolveByMethod(const v1::ModelSpec& model, const v1::TaskSpec& task,
                                          const FittedModel& fitted_model,
                                          const ResourceLimits& limits, const Progress& progress,
                                          const WarmStart* warm_start) {
  KLPLAN_TRY(const PreparedProblem defined, DefineProblem(model, task, fitted_model));
  if (warm_start != nullptr) {
    KLPLAN_TRY(std::optional<SolveResult> result,
               SolveWithWarmStart(defined, fitted_model, *warm_start, limits, progress));
    if (result) return *std::move(result);
  }
  const std::string& method = task.method();
  if (method.empty()) return SolveOnLattice(defined, fitted_model, limits, progress);
  KLPLAN_TRY(const PreparedProblem prepared,
             PrepareProblem(
                 defined, fitted_model,
                 {.action_radius_factor = method == "riccati" ? kRiccatiActionRadiusFactor : 1}));
  if (method == "samples") return SolveOnSamples(prepared, fitted_model.sample, limits, progress);
  return method == "bases" ? SolveWithBases(prepared, limits, progress)
                           : SolveByRiccati(prepared, progress);
}

}  // namespace

absl::Status CheckSolvable(const Spaces& spaces, const v1::TaskSpec& task,
                           double max_memory_bytes) {
  if (task.method() == "inverse") return CheckInverse(spaces, task);
  KLPLAN_TRY(const Task checked, Task::Create(task, spaces));
  KLPLAN_CHECK(CheckConditions(checked, spaces));
  const std::string& method = task.method();
  if (task.has_bases() && method != "bases")
    return MakeInvalidArgumentError("bases needs `method: bases`.");
  if (method.empty()) return CheckLatticeSize(spaces, task, max_memory_bytes);
  if (method != "samples" && method != "bases" && method != "riccati") {
    return MakeInvalidArgumentError(
        "method is \"{:.40}\", but on this model it must be samples, bases, riccati or inverse, or "
        "be left out.",
        method);
  }
  if (!task.solver().cells().empty() || task.solver().hold_steps() > 0) {
    return MakeInvalidArgumentError(
        "solver.cells and solver.hold_steps are for lattices, and `method: {}` has none.", method);
  }
  if (method == "riccati") return CheckRiccati(spaces, checked, max_memory_bytes);
  if (task.has_finite_horizon())
    return MakeInvalidArgumentError("`method: {}` takes no finite horizon. Leave the method out.",
                                    method);
  return method == "bases" ? CheckBases(spaces, task) : absl::OkStatus();
}

absl::StatusOr<SolveResult> SolveTask(const v1::ModelSpec& model, const v1::TaskSpec& task,
                                      const FittedModel& fitted_model, double max_memory_bytes,
                                      const Progress& progress, const WarmStart* warm_start) {
  const absl::Time start_time = absl::Now();
  const double max_seconds = task.solver().max_seconds();
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model));
  KLPLAN_CHECK(CheckSolvable(spaces, task, max_memory_bytes));
  KLPLAN_TRY(
      SolveResult solve_result,
      SolveByMethod(model, task, fitted_model,
                    {max_memory_bytes, max_seconds > 0 ? start_time + absl::Seconds(max_seconds)
                                                       : absl::InfiniteFuture()},
                    progress, warm_start));
  solve_result.report.set_seconds(absl::ToDoubleSeconds(absl::Now() - start_time));
  return solve_result;
}

}  // namespace klplan
