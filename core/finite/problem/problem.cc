#include "core/finite/problem/problem.h"

#include <absl/strings/numbers.h>

#include "core/expression/expression.h"
#include "core/task/discount.h"

namespace klplan::finite {
namespace {

bool IsValidCost(double cost) { return std::abs(cost) <= kMaxAbsoluteCost; }

// A number, or an expression of `state` and perhaps `t`.
class CostExpression {
 public:
  static absl::StatusOr<CostExpression> Create(const char* key, const std::string& text,
                                               double* time) {
    CostExpression cost_expression;
    cost_expression.key_ = key;
    if (text.empty() || absl::SimpleAtod(text, &cost_expression.constant_)) return cost_expression;
    std::vector<std::string> names = {"state", "t"};
    if (time == nullptr) names.pop_back();
    absl::StatusOr<Expression> expression = Expression::Parse(text, names);
    KLPLAN_CHECK(AnnotateStatus(key, expression.status()));
    cost_expression.expression_ = *std::move(expression);
    cost_expression.reads_state_ = cost_expression.expression_->ReadsVariable(0);
    cost_expression.time_ = time;
    return cost_expression;
  }

  bool ReadsTime() const { return expression_ && expression_->ReadsVariable(1); }

  absl::StatusOr<double> EvaluateAtState(const Names& states, Id state) {
    double number = 0;
    const std::string_view name = states[state];
    if (reads_state_ && !absl::SimpleAtod({name.data(), name.size()}, &number)) {
      return MakeInvalidArgumentError(
          "{} uses `state`, but {} is not a number. List such states by name.", key_,
          states.GetQuotedName(state));
    }
    const double value =
        expression_ ? expression_->Evaluate({number, time_ ? *time_ : 0}) : constant_;
    if (IsValidCost(value)) return value;
    return MakeInvalidArgumentError(
        "{} is {} at state {}. Keep it within {}; to bar a state, use `forbidden`.", key_, value,
        states.GetQuotedName(state), kMaxAbsoluteCost);
  }

  absl::StatusOr<Vector> EvaluateAllStates(const Names& states) {
    Vector values(states.size());
    for (const Id state : Range(reads_state_ ? states.size() : 1)) {
      KLPLAN_TRY(values[state], EvaluateAtState(states, state));
    }
    if (!reads_state_) values.setConstant(double{values[0]});
    return values;
  }

 private:
  const char* key_ = "";
  const double* time_ = nullptr;
  double constant_ = 0;
  std::optional<Expression> expression_;
  bool reads_state_ = false;
};

absl::StatusOr<Id> FindStateForKey(const char* key, const Names& states, const std::string& name) {
  const absl::StatusOr<Id> state = states.FindState(name);
  KLPLAN_CHECK(AnnotateStatus(key, state.status()));
  return *state;
}

// Calls callback(state, cost) for each entry.
template <typename Callback>
absl::Status ReadByState(const char* key, const google::protobuf::Map<std::string, double>& costs,
                         const Names& states, const Callback& callback) {
  for (const auto& [name, cost] : costs) {
    KLPLAN_TRY(const Id state, FindStateForKey(key, states, name));
    if (!IsValidCost(cost))
      return MakeInvalidArgumentError("{}: keep {} within {}.", key, cost, kMaxAbsoluteCost);
    callback(state, cost);
  }
  return absl::OkStatus();
}

absl::Status ReadTerminal(const v1::Terminal& terminal, const Names& states,
                          Vector& terminal_costs) {
  KLPLAN_TRY(CostExpression cost,
             CostExpression::Create("terminal.cost", terminal.cost(), nullptr));
  Ids matches;
  for (const std::string& name : terminal.states()) {
    KLPLAN_TRY(matches.emplace_back(), FindStateForKey("terminal", states, name));
  }
  if (terminal.states().empty()) {
    absl::StatusOr<CostExpression> when =
        CostExpression::Create("terminal.when", terminal.when(), nullptr);
    if (!when.ok()) {
      return MakeInvalidArgumentError(
          "{} To end at states by name, write `terminal: [{{states: [NAME]}}]`.",
          GetStatusMessage(when.status()));
    }
    KLPLAN_TRY(const Vector condition_values, when->EvaluateAllStates(states));
    std::ranges::copy_if(Range(states.size()), std::back_inserter(matches),
                         [&](Id state) { return condition_values[state] != 0; });
  }
  if (matches.empty())
    return MakeInvalidArgumentError("terminal: no state meets \"{:.200}\".", terminal.when());
  for (const Id state : matches) {
    if (!std::isnan(terminal_costs[state])) continue;
    KLPLAN_TRY(terminal_costs[state], cost.EvaluateAtState(states, state));
  }
  return absl::OkStatus();
}

absl::Status ReadCosts(const v1::TaskSpec& task, Problem& problem) {
  const Names& states = problem.GetStateNames();
  double step = 0;
  double* time = problem.horizon > 0 ? &step : nullptr;
  KLPLAN_TRY(CostExpression default_cost, CostExpression::Create("cost", task.cost(), time));
  Matrix costs(states.size(), default_cost.ReadsTime() ? problem.horizon : 1);
  for (const Id t : Range(costs.cols())) {
    step = t;
    KLPLAN_TRY(costs.col(t), default_cost.EvaluateAllStates(states));
  }
  for (const auto& [name, text] : task.state_costs()) {
    KLPLAN_TRY(const Id state, FindStateForKey("state_costs", states, name));
    KLPLAN_TRY(CostExpression state_cost, CostExpression::Create("state_costs", text, time));
    if (state_cost.ReadsTime() && costs.cols() == 1)
      costs = Matrix(costs.replicate(1, problem.horizon));
    for (const Id t : Range(costs.cols())) {
      step = t;
      KLPLAN_TRY(const double cost, state_cost.EvaluateAtState(states, state));
      costs(state, t) += cost;
    }
  }
  problem.stage.costs = costs.col(0);
  if (costs.cols() > 1) problem.costs_by_step = std::move(costs);
  if (problem.horizon == 0) return absl::OkStatus();
  step = problem.horizon;
  KLPLAN_TRY(CostExpression final_cost,
             CostExpression::Create("final_cost", task.final_cost(), time));
  KLPLAN_TRY(problem.final_costs, final_cost.EvaluateAllStates(states));
  return ReadByState("final_costs", task.final_costs(), states,
                     [&](Id state, double cost) { problem.final_costs[state] += cost; });
}

}  // namespace

absl::StatusOr<Vector> ReadTerminalCosts(const Names& states, const v1::TaskSpec& task) {
  Vector terminal_costs = Vector::Constant(states.size(), kNonTerminal);
  for (const std::string& name : task.shortest_path().goals()) {
    KLPLAN_TRY(const Id goal, FindStateForKey("goals", states, name));
    terminal_costs[goal] = 0;
  }
  KLPLAN_CHECK(ReadByState("terminal_costs", task.terminal_costs(), states,
                           [&](Id state, double cost) { terminal_costs[state] = cost; }));
  for (const v1::Terminal& terminal : task.terminal()) {
    KLPLAN_CHECK(ReadTerminal(terminal, states, terminal_costs));
  }
  for (const std::string& name : task.forbidden()) {
    KLPLAN_TRY(const Id state, FindStateForKey("forbidden", states, name));
    terminal_costs[state] = kInfinity;
  }
  return terminal_costs;
}

absl::StatusOr<Problem> Problem::Create(Model model, const v1::TaskSpec& task,
                                        double max_memory_bytes) {
  Problem problem;
  problem.model = std::move(model);
  problem.stage.dynamics = problem.model.dynamics;
  if (task.has_discounted()) {
    problem.criterion = Criterion::kDiscounted;
    problem.stage.discount = ComputeDiscountFactor(task.discounted(), 1);
  } else if (task.has_average()) {
    problem.criterion = Criterion::kAverage;
  } else if (task.has_finite_horizon()) {
    problem.criterion = Criterion::kFiniteHorizon;
    problem.horizon = task.finite_horizon().steps();
  }
  if (problem.horizon == 0 && !problem.model.dynamics_by_step.empty()) {
    return MakeFailedPreconditionError(
        "The uploads' rows have a `step`, so the task needs `finite_horizon`.");
  }
  const double bytes = (problem.horizon + 1.0) * problem.GetStateNames().size() * sizeof(double);
  max_memory_bytes = std::min(max_memory_bytes / 2, kMaxPolicyBytes);
  if (bytes > max_memory_bytes)
    return MakeMemoryLimitError("The cost-to-go", bytes, max_memory_bytes);
  KLPLAN_TRY(problem.stage.terminal_costs, ReadTerminalCosts(problem.GetStateNames(), task));
  KLPLAN_CHECK(ReadCosts(task, problem));
  return problem;
}

absl::StatusOr<Ids> MatchSamples(const Problem& problem, const std::string& role, Rows& samples) {
  const Names& states = problem.GetStateNames();
  KLPLAN_CHECK(AnnotateStatus("An " + role + " upload", samples.ReindexStates(states)));
  const SparseMatrix& transitions = problem.model.dynamics->transition_matrix;
  Ids entries;
  for (const Row& row : samples.rows) {
    if (entries.emplace_back(kNone); problem.stage.IsTerminal(row.state)) continue;
    const auto end = transitions.columns.begin() + transitions.starts[row.state + 1];
    const auto found = std::lower_bound(transitions.columns.begin() + transitions.starts[row.state],
                                        end, row.next);
    if (found == end || *found != row.next) {
      return MakeFailedPreconditionError(
          "An {} upload goes from {} to {}, which the passive dynamics never do. Remove it, or "
          "upload dynamics that allow it.",
          role, states.GetQuotedName(row.state), states.GetQuotedName(row.next));
    }
    entries.back() = found - transitions.columns.begin();
  }
  if (std::ranges::count(entries, kNone) < std::ssize(entries)) return entries;
  return MakeFailedPreconditionError(
      "Every {} transition starts from a terminal state. Check `terminal`.", role);
}

absl::Status CheckAllStatesHaveTransitions(const Problem& problem) {
  const Model& model = problem.model;
  // With time-varying dynamics, a state may be reachable only at the horizon.
  if (model.sampled || model.kind == Kind::kGraph || !model.dynamics_by_step.empty()) {
    return absl::OkStatus();
  }
  for (const Id state : Range(problem.GetStateNames().size())) {
    if (problem.stage.IsTerminal(state) || !model.dynamics->HasNoTransitions(state)) continue;
    return MakeFailedPreconditionError(
        "State {} is reached, but no row leaves it. If it is not misspelt, upload its rows, or "
        "make it `terminal` or `forbidden`.",
        problem.GetStateNames().GetQuotedName(state));
  }
  return absl::OkStatus();
}

}  // namespace klplan::finite
