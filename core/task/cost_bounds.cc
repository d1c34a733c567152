#include "core/task/cost_bounds.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "core/expression/expression.h"

namespace klplan {
namespace {

constexpr double kUnboundedCost = std::numeric_limits<double>::infinity();
constexpr Interval kRealLine = {-kUnboundedCost, kUnboundedCost};
// Bisections times characters of the expressions: about a millisecond of work.
constexpr size_t kBisectionBudget = 40'000;
// Short expressions are dominated by the cost of the queue, not by their length.
constexpr size_t kMaxBisectionCount = 1000;

// The names and ranges of an expression's variables.
struct VariableDomain {
  void AddVariable(const std::string& name, Interval range) {
    names.push_back(name);
    box.push_back(range);
  }

  std::vector<std::string> names;
  std::vector<Interval> box;
};

// The states, and the time under a finite horizon. Angles are always wrapped into their range.
VariableDomain MakeStateDomain(const Task& task, const Spaces& spaces, bool is_confined) {
  VariableDomain domain;
  for (const StateAxis& axis : spaces.state.axes) {
    domain.AddVariable(axis.name,
                       is_confined || axis.periodic ? Interval{axis.min, axis.max} : kRealLine);
  }
  if (task.horizon > 0) domain.AddVariable("t", {0, task.horizon * spaces.dt});
  return domain;
}

bool IsConfinedToRanges(const Task& task) { return task.spec.method() != "riccati"; }

// Zero comes first, since it makes products such as 0.5*u*u exact. An unbounded interval is split
// at a point that moves outwards geometrically.
double ChooseSplitPoint(Interval range) {
  if (range.min < 0 && range.max > 0) return 0;
  if (std::isfinite(range.min) && std::isfinite(range.max))
    return std::midpoint(range.min, range.max);
  return range.min >= 0 ? 2 * range.min + 1 : 2 * range.max - 1;
}

// A lower bound on `objective_text` over the part of `domain` where `condition_text` holds, or
// +infinity if it holds nowhere. Bisects the box with the lowest bound, cycling through the
// variables. `expression_count` expressions share the budget. Task::Create has checked both texts.
double ComputeExpressionLowerBound(const std::string& objective_text,
                                   const std::string& condition_text, const VariableDomain& domain,
                                   size_t expression_count = 1) {
  const Expression objective =
      Expression::Parse(objective_text.empty() ? "0" : objective_text, domain.names).value();
  const Expression condition = Expression::Parse(condition_text, domain.names).value();
  std::vector<size_t> split_indices;
  for (size_t i = 0; i < domain.box.size(); ++i) {
    if (objective.ReadsVariable(static_cast<int>(i))) split_indices.push_back(i);
  }

  struct Node {
    std::vector<Interval> box;
    size_t depth;
  };
  std::multimap<double, Node> nodes_by_bound;
  const auto add_node = [&](Node node) {
    const Interval holds = condition.EvaluateBounds(node.box);
    if (holds.min == 0 && holds.max == 0) return;
    const double bound = objective.EvaluateBounds(node.box).min;
    nodes_by_bound.emplace(bound, std::move(node));
  };
  add_node({domain.box, 0});
  const size_t bisection_count =
      split_indices.empty()
          ? 0
          : std::min(kMaxBisectionCount,
                     kBisectionBudget / (objective_text.size() + condition_text.size())) /
                expression_count;
  for (size_t i = 0; i < bisection_count && !nodes_by_bound.empty(); ++i) {
    Node lower = std::move(nodes_by_bound.extract(nodes_by_bound.begin()).mapped());
    const size_t index = split_indices[lower.depth++ % split_indices.size()];
    Node upper = lower;
    lower.box[index].max = upper.box[index].min = ChooseSplitPoint(lower.box[index]);
    add_node(std::move(lower));
    add_node(std::move(upper));
  }
  return nodes_by_bound.empty() ? kUnboundedCost : nodes_by_bound.begin()->first;
}

// +infinity if no run can exit. Terminal conditions are tested beyond the ranges too.
double ComputeTerminalCostLowerBound(const Task& task, const Spaces& spaces) {
  const VariableDomain domain = MakeStateDomain(task, spaces, /*is_confined=*/false);
  double bound = kUnboundedCost;
  for (const v1::Terminal& terminal : task.spec.terminal()) {
    bound = std::min(bound, ComputeExpressionLowerBound(terminal.cost(), terminal.when(), domain,
                                                        task.spec.terminal_size()));
  }
  return bound;
}

}  // namespace

double ComputeRunningCostLowerBound(const Task& task, const Spaces& spaces) {
  const bool is_confined = IsConfinedToRanges(task);
  VariableDomain domain = MakeStateDomain(task, spaces, is_confined);
  for (const ActionAxis& axis : spaces.action.axes) {
    domain.AddVariable(axis.name, is_confined ? Interval{axis.min, axis.max} : kRealLine);
  }
  return ComputeExpressionLowerBound(task.spec.cost(), "1", domain);
}

double ComputeValueLowerBound(const Task& task, const Spaces& spaces) {
  if (task.spec.method() == "inverse") return -kUnboundedCost;  // The cost is inferred, not given.
  if (task.spec.has_average()) return 0;
  const double step_cost = ComputeRunningCostLowerBound(task, spaces) * spaces.dt;
  const double terminal_cost = ComputeTerminalCostLowerBound(task, spaces);
  if (task.horizon > 0) {
    const double final_cost = ComputeExpressionLowerBound(
        task.spec.final_cost(), "1", MakeStateDomain(task, spaces, IsConfinedToRanges(task)));
    return std::min(0.0, step_cost * task.horizon) + std::min(final_cost, terminal_cost);
  }
  // An exit after n steps costs at least step_cost (1 - g^n) / (1 - g) + g^n terminal_cost, which
  // is linear in g^n, so n = 0 or n = infinity minimises it.
  if (task.discount < 1) return std::min(step_cost / (1 - task.discount), terminal_cost);
  if (step_cost < 0) return -kUnboundedCost;
  // A run that never exits costs at least 0, and infinity if `step_cost` is positive.
  return step_cost > 0 && terminal_cost < kUnboundedCost ? terminal_cost
                                                         : std::min(0.0, terminal_cost);
}

}  // namespace klplan
