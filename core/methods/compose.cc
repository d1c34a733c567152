#include "core/methods/compose.h"

#include <Eigen/LU>
#include <fmt/format.h>

#include "core/base/statistics.h"
#include "core/policy/smooth_value_functions.h"
#include "core/solvers/lattice/planning_domain.h"
#include "core/task/cost_bounds.h"

namespace klplan {
namespace {

constexpr int kLinearitySampleCount = 64;
constexpr double kNoiseMismatchTolerance = 0.3;

absl::Status MakeCompositionError(const char* reason) {
  return MakeFailedPreconditionError("These tasks cannot be composed: {}.", reason);
}

std::string RemoveSpaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

// Everything about a task that the parts of a mix must share.
std::string FormatSharedTerms(const Task& task) {
  std::string terms = fmt::format("{};{}", task.horizon, task.spec.cost());
  for (const v1::Terminal& terminal : task.spec.terminal()) terms += ";when " + terminal.when();
  for (const std::string& region : task.spec.forbidden()) terms += ";not " + region;
  return RemoveSpaces(terms);
}

bool AreMatricesEqual(const Matrix& first, const Matrix& second) {
  return first.rows() == second.rows() && first.cols() == second.cols() && first == second;
}

absl::Status CheckCompatible(const Problem& first, const Problem& other) {
  if (!AreMatricesEqual(first.dynamics.linear, other.dynamics.linear) ||
      !AreMatricesEqual(first.dynamics.weights, other.dynamics.weights) ||
      // A stored mix keeps one domain, on which every part is read back.
      !HaveSameBounds(first.domain, other.domain)) {
    return MakeCompositionError(
        "they were solved from different uploads or models. Solve them again");
  }
  if (FormatSharedTerms(first.task) != FormatSharedTerms(other.task) ||
      !AreMatricesEqual(first.kl_precision, other.kl_precision)) {
    return MakeCompositionError(
        "they must have the same cost, horizon, kl_noise, `forbidden` and terminal conditions, in "
        "the same order, and differ only in their terminal or final costs");
  }
  return absl::OkStatus();
}

// The actions must act where the noise does, and cost what its KL divergence does.
absl::Status CheckLinear(const Problem& problem) {
  const Spaces& spaces = problem.spaces;
  const v1::TaskSpec& task = problem.task.spec;
  if (!task.has_first_exit() && !task.has_finite_horizon())
    return MakeCompositionError("each needs `first_exit` or `finite_horizon`");
  if (!task.kl_control_cost() ||
      std::ranges::any_of(spaces.action.axes, [](const ActionAxis& axis) {
        return std::isfinite(axis.min) || std::isfinite(axis.max);
      })) {
    return MakeCompositionError(
        "each needs `kl_control_cost: true`, and actions that have `drives` and no limits");
  }
  StepEvaluator step_evaluator(problem);
  KnownInputModel known_inputs(spaces);
  const Matrix covariance = problem.kl_precision.inverse() / spaces.dt;
  const BoundedVector zero_action = BoundedVector::Zero(spaces.action.size());
  Matrix assumed_covariance = Matrix::Zero(spaces.state.size(), spaces.state.size());
  Matrix fitted_covariance = assumed_covariance;
  Matrix action_jacobian(spaces.state.size(), zero_action.size());
  for (int probe = 0; probe < kLinearitySampleCount; ++probe) {
    const BoundedVector state =
        spaces.state.MapFromUnitCube(GetLowDiscrepancyPoint(probe, spaces.state.size()));
    const BoundedVector& action = problem.actions.grid_points()[probe % problem.actions.size()];
    if (step_evaluator.costs().EvaluateRunningCost(state, action) !=
        step_evaluator.costs().EvaluateRunningCost(state, zero_action))
      return MakeCompositionError("`cost` must not depend on the action");
    for (Index i = 0; i < zero_action.size(); ++i)
      action_jacobian.col(i) =
          known_inputs.ComputeIncrement(state, BoundedVector::Unit(zero_action.size(), i));
    assumed_covariance += action_jacobian * covariance * action_jacobian.transpose();
    fitted_covariance += problem.dynamics.ComputeNoiseCovariance(state);
  }
  const Matrix normalization =
      (spaces.state.GetWidths() * spaces.state.GetWidths().transpose()).cwiseInverse();
  if ((assumed_covariance - fitted_covariance).cwiseProduct(normalization).norm() >
      kNoiseMismatchTolerance * assumed_covariance.cwiseProduct(normalization).norm()) {
    return MakeCompositionError(
        "the noise in the data must enter where the actions do, and `kl_noise` must agree with it");
  }
  return absl::OkStatus();
}

template <typename CostGetter>
std::string FormatMixtureCost(const std::vector<WeightedPolicy>& parts,
                              const CostGetter& get_cost) {
  std::vector<std::string> terms;
  for (const auto& [policy, weight] : parts) {
    const std::string cost = get_cost(policy.problem->task.spec);
    terms.push_back(fmt::format("({}) - log({})", cost.empty() ? "0" : cost, weight));
  }
  return fmt::format("softmin({})", fmt::join(terms, ", "));
}

absl::StatusOr<Task> MakeMixtureTask(const std::vector<WeightedPolicy>& parts) {
  const Problem& first = *parts.front().policy.problem;
  v1::TaskSpec task = first.task.spec;
  task.clear_success();
  for (int i = 0; i < task.terminal_size(); ++i) {
    task.mutable_terminal(i)->set_cost(FormatMixtureCost(
        parts, [i](const v1::TaskSpec& spec) { return spec.terminal(i).cost(); }));
  }
  if (task.has_finite_horizon())
    task.set_final_cost(
        FormatMixtureCost(parts, [](const v1::TaskSpec& spec) { return spec.final_cost(); }));
  return Task::Create(task, first.spaces);
}

}  // namespace

absl::StatusOr<SolveResult> ComposePolicies(const std::vector<WeightedPolicy>& parts,
                                            const Progress& progress) {
  std::vector<WeightedPolicy> used;
  std::vector<MixtureValueFunction::Part> components;
  for (const WeightedPolicy& part : parts) {
    if (!(part.weight >= 0 && std::isfinite(part.weight)))
      return MakeInvalidArgumentError("A weight is {}, but must not be negative.", part.weight);
    KLPLAN_CHECK(CheckLinear(*part.policy.problem));
    KLPLAN_CHECK(CheckCompatible(*parts.front().policy.problem, *part.policy.problem));
    if (part.weight == 0) continue;
    used.push_back(part);
    const auto* mixture =
        dynamic_cast<const MixtureValueFunction*>(part.policy.value_function.get());
    for (const auto& [value_function, offset] :
         mixture != nullptr
             ? mixture->parts()
             : std::vector<MixtureValueFunction::Part>{{part.policy.value_function}}) {
      components.push_back({value_function, offset - std::log(part.weight)});
    }
  }
  if (components.empty() || components.size() > MixtureValueFunction::kMaxPartCount) {
    return MakeInvalidArgumentError("compose needs 1 to {} solved tasks with a weight above zero.",
                                    MixtureValueFunction::kMaxPartCount);
  }
  // The action grid and the penalty weights come from the part with the widest action range.
  const Policy& widest = std::ranges::max_element(used, {}, [](const WeightedPolicy& part) {
                           return part.policy.problem->actions.grid_points().back().norm();
                         })->policy;
  auto problem = std::make_shared<Problem>(*widest.problem);
  KLPLAN_TRY(problem->task, MakeMixtureTask(used));
  problem->value_lower_bound = ComputeValueLowerBound(problem->task, problem->spaces);
  KLPLAN_TRY(ProblemScales scales, EstimateProblemScales(*problem));
  const PreparedProblem prepared{problem, std::move(scales), problem->domain};
  const auto value_function = std::make_shared<MixtureValueFunction>(std::move(components));
  return ValidatePolicy(prepared, {value_function, {.converged = true}},
                        {problem, value_function, {}, {}}, progress);
}

}  // namespace klplan
