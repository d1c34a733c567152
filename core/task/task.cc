#include "core/task/task.h"

#include <algorithm>

#include "core/task/discount.h"

namespace klplan {
namespace {

constexpr int kMaxConditions = 64;
constexpr int kMaxStarts = 1000;
constexpr uint32_t kMinCellsPerAxis = 4;
constexpr uint32_t kMaxActionRepeatSteps = 10'000;
constexpr int kMaxTaskHorizonSteps = 1'000'000;

absl::StatusOr<int> ReadHorizon(const v1::TaskSpec& spec, double dt) {
  if (!spec.has_finite_horizon()) {
    if (spec.final_cost().empty()) return 0;
    return MakeInvalidArgumentError(
        "final_cost needs `finite_horizon`. For a cost on exit, use `terminal`.");
  }
  const double steps = std::round(spec.finite_horizon().seconds() / dt);
  if (steps >= 1 && steps <= kMaxTaskHorizonSteps) return static_cast<int>(steps);
  return MakeInvalidArgumentError(
      "finite_horizon.seconds is {}, but must be from 1 to {} times dt.",
      spec.finite_horizon().seconds(), kMaxTaskHorizonSteps);
}

absl::StatusOr<double> ReadDiscount(const v1::TaskSpec& spec, double dt) {
  switch (spec.criterion_case()) {
    case v1::TaskSpec::kDiscounted: {
      const double factor = ComputeDiscountFactor(spec.discounted(), dt);
      if (factor > 0 && factor < 1) return factor;
      return MakeInvalidArgumentError(
          "discounted needs a rate above 0, or a factor between 0 and 1. For no discount, use "
          "`average: {{}}` or `first_exit: {{}}`.");
    }
    case v1::TaskSpec::kAverage:
      if (spec.terminal().empty()) return 1.0;
      return MakeInvalidArgumentError(
          "terminal cannot be used under average, where a run never ends.");
    case v1::TaskSpec::kFirstExit:
      if (!spec.terminal().empty()) return 1.0;
      return MakeInvalidArgumentError(
          "first_exit needs a terminal condition, as in `terminal: [{{when: x > 1}}]`.");
    case v1::TaskSpec::kFiniteHorizon:
      return 1.0;
    case v1::TaskSpec::kShortestPath:
    case v1::TaskSpec::CRITERION_NOT_SET:
      break;
  }
  return MakeInvalidArgumentError(
      "The task has no criterion. Add `discounted: {{rate: 0.1}}`, `average: {{}}`, "
      "`first_exit: {{}}` or `finite_horizon: {{seconds: 3}}`.");
}

absl::Status CheckKlNoise(const v1::TaskSpec& spec, const Spaces& spaces) {
  if (spec.kl_noise().empty()) return absl::OkStatus();
  if (!spec.kl_control_cost())
    return MakeInvalidArgumentError("kl_noise needs `kl_control_cost: true`.");
  const absl::StatusOr<BoundedVector> noise = spaces.action.Read(spec.kl_noise());
  KLPLAN_CHECK(AnnotateStatus("kl_noise", noise.status()));
  return noise->minCoeff() > 0 ? absl::OkStatus()
                               : MakeInvalidArgumentError("kl_noise must be above zero.");
}

absl::Status CheckSolver(const v1::SolverOptions& solver, const Spaces& spaces) {
  if (!solver.cells().empty() && (solver.cells_size() != spaces.state.size() ||
                                  std::ranges::min(solver.cells()) < kMinCellsPerAxis)) {
    return MakeInvalidArgumentError(
        "solver.cells needs {} numbers, one for each state, of at least {}.", spaces.state.size(),
        kMinCellsPerAxis);
  }
  if (solver.hold_steps() > kMaxActionRepeatSteps) {
    return MakeInvalidArgumentError("solver.hold_steps is {}, and the limit is {}.",
                                    solver.hold_steps(), kMaxActionRepeatSteps);
  }
  if (!std::isfinite(solver.max_seconds()) || solver.max_seconds() < 0) {
    return MakeInvalidArgumentError("solver.max_seconds is {}, but must be above zero.",
                                    solver.max_seconds());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Task> Task::Create(const v1::TaskSpec& spec, const Spaces& spaces) {
  if (spec.terminal_size() + spec.forbidden_size() > kMaxConditions ||
      spec.starts_size() > kMaxStarts) {
    return MakeInvalidArgumentError(
        "A task has at most {} terminal and forbidden conditions, and {} starts.", kMaxConditions,
        kMaxStarts);
  }
  KLPLAN_CHECK(Costs::Create(spec, spaces).status());
  KLPLAN_TRY(const double discount, ReadDiscount(spec, spaces.dt));
  KLPLAN_CHECK(CheckKlNoise(spec, spaces));
  KLPLAN_CHECK(CheckSolver(spec.solver(), spaces));
  for (const v1::Start& start : spec.starts()) {
    KLPLAN_CHECK(AnnotateStatus("starts", spaces.state.Read(start.state()).status()));
  }
  KLPLAN_TRY(const int horizon, ReadHorizon(spec, spaces.dt));
  return Task{spec, discount, horizon};
}

absl::StatusOr<Costs> Costs::Create(const v1::TaskSpec& spec, const Spaces& spaces) {
  Costs costs;
  const auto compile = [&](const std::string& field, const std::string& text,
                           std::vector<std::string> names) -> absl::StatusOr<Expression> {
    if (text.empty()) return MakeInvalidArgumentError("{} is missing. Give an expression.", field);
    const int time_index = static_cast<int>(names.size());
    if (spec.has_finite_horizon()) names.emplace_back("t");
    absl::StatusOr<Expression> expression = Expression::Parse(text, names);
    KLPLAN_CHECK(AnnotateStatus(field, expression.status()));
    costs.varies_in_time_ |= expression->ReadsVariable(time_index);
    return expression;
  };
  const std::vector<std::string> states = spaces.state.GetNames();
  std::vector<std::string> names = states;
  std::ranges::copy(spaces.action.GetNames(), std::back_inserter(names));
  KLPLAN_TRY(costs.running_cost_, compile("cost", spec.cost(), names));
  for (const v1::Terminal& terminal : spec.terminal()) {
    KLPLAN_TRY(Expression when, compile("terminal.when", terminal.when(), states));
    KLPLAN_TRY(Expression cost,
               compile("terminal.cost", terminal.cost().empty() ? "0" : terminal.cost(), states));
    costs.terminals_.push_back({{std::move(when), spaces.state}, std::move(cost)});
  }
  for (const std::string& region : spec.forbidden()) {
    KLPLAN_TRY(Expression inside, compile("forbidden", region, states));
    costs.forbidden_.emplace_back(std::move(inside), spaces.state);
  }
  if (!spec.success().empty()) {
    KLPLAN_TRY(Expression success, compile("success", spec.success(), states));
    costs.success_.emplace(std::move(success), spaces.state);
  }
  if (!spec.final_cost().empty()) {
    KLPLAN_TRY(costs.final_cost_, compile("final_cost", spec.final_cost(), states));
  }
  return costs;
}

double Costs::Evaluate(const Expression& expression, const BoundedVector& state,
                       const BoundedVector& action) const {
  std::array<double, kMaxStates + kMaxActions + 1> variables;
  *std::ranges::copy(action, std::ranges::copy(state, variables.begin()).out).out = time_;
  return expression.Evaluate(variables);
}

std::optional<double> Costs::EvaluateExitCost(const BoundedVector& state) const {
  for (const Terminal& terminal : terminals_) {
    if (terminal.when.Holds(state, time_)) return EvaluateTerminalCost(terminal, state);
  }
  return std::nullopt;
}

bool Costs::IsForbidden(const BoundedVector& state) const {
  return std::ranges::any_of(forbidden_,
                             [&](const Condition& region) { return region.Holds(state, time_); });
}

}  // namespace klplan
