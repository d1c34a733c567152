#include "core/solvers/lattice/local_policies.h"

#include <bitset>
#include <numbers>

#include <absl/time/clock.h>

#include "core/solvers/lattice/lattice_solution.h"
#include "core/solvers/lattice/transition_table.h"
#include "core/solvers/problem_preparation.h"

namespace klplan {
namespace {

struct LocalPolicyOptions {
  // Each refines by a factor of two to four.
  size_t max_policy_count = 6;
  // In cells of the parent: how far from its goal a lattice policy stalls, and how far it chatters.
  double cluster_radius = 2;
  // Of the rollouts. Fewer than this end in one cluster only where there is no goal.
  double min_cluster_fraction = 0.1;
  // Of the running cost's scale. A quadratic cost is then within 0.1% of a range of its minimum.
  double running_cost_tolerance = 1e-5;
  // Of the domain's width. Smaller cells are below the model's accuracy.
  double min_relative_cell_width = 0.001;
  // A local policy must remove this fraction of the final running cost above its lower bound.
  double min_final_cost_reduction = 0.02;
  // Makes the longest step about three cells, so that the action grid resolves a cell.
  double action_radius_factor = 0.4;
  // Motion that needs two actions together, as a car's sideways does, shows only over several
  // steps.
  int min_long_hold_steps = 2;
  // The value function is not smooth on the scale of the action grid.
  int min_newton_iteration_count = 2;
};

constexpr LocalPolicyOptions kLocal;

// The local domain's half-width in cells of the parent, and its own cells along each state.
struct LocalResolution {
  double half_width;
  int cell_count;
};

LocalResolution GetLocalResolution(int refined_dimensions) {
  if (refined_dimensions <= 2) return {8, 64};
  return refined_dimensions == 3 ? LocalResolution{5, 30} : LocalResolution{3.5, 16};
}

using AxisSet = std::bitset<kMaxLatticeDimensions>;

// Rollouts that end close together, along all states but the free ones.
struct EndCluster {
  const RolloutResult* center = nullptr;
  const Policy* parent = nullptr;
  AxisSet free_axes{};
  std::vector<BoundedVector> states{};
};

const Lattice& GetLattice(const Policy& policy) {
  return dynamic_cast<const LatticeValueFunction&>(*policy.value_function).lattice();
}

// The greatest distance along a state that is not free, in cells of `policy`.
double MeasureCellDistance(const Policy& policy, const BoundedVector& from, const BoundedVector& to,
                           AxisSet free_axes = {}) {
  const BoundedVector difference = policy.problem->spaces.state.ComputeDifference(from, to);
  const Lattice& lattice = GetLattice(policy);
  double distance = 0;
  for (int i = 0; i < difference.size(); ++i) {
    if (!free_axes[i])
      distance = std::max(distance, std::abs(difference[i]) * lattice.cells_per_unit(i));
  }
  return distance;
}

// Whether the rollout came to rest, but not under the regulator nor at the least possible cost.
bool HasStalled(const PreparedProblem& prepared, const Policy& policy,
                const RolloutResult& result) {
  const Problem& problem = *prepared.problem;
  if (result.HasExited() || !problem.domain.Contains(result.final_state)) return false;
  if (problem.task.spec.has_first_exit()) return true;
  if (policy.regulator &&
      policy.regulator->EvaluateQuadraticForm(problem.spaces.state.ComputeDifference(
          policy.regulator->state, result.final_state)) <= policy.regulator->region_level) {
    return false;
  }
  const Policy& active = policy.SelectPolicy(result.final_state);
  const double cell_width =
      GetCellWidths(GetLattice(active)).cwiseQuotient(problem.domain.GetWidths()).maxCoeff();
  // A regulator is exact, so any stall outside its region is worth removing.
  const bool has_excess_cost =
      policy.regulator || result.final_running_cost - prepared.running_cost_lower_bound >
                              kLocal.running_cost_tolerance * prepared.scales.running_cost_scale;
  return has_excess_cost && cell_width > kLocal.min_relative_cell_width &&
         std::ranges::all_of(std::span(result.states).subspan(3 * result.states.size() / 4),
                             [&](const BoundedVector& state) {
                               return MeasureCellDistance(active, state, result.final_state) <=
                                      kLocal.cluster_radius;
                             });
}

// Whether `policy`'s lattice planned to an enlarged terminal set that contains `state`.
bool IsInUnresolvedTerminal(const Policy& policy, const BoundedVector& state) {
  const Costs costs = Costs::Create(policy.problem->task.spec, policy.problem->spaces).value();
  const std::vector<BoundedVector> tolerances =
      ComputeTerminalTolerances(*policy.problem, GetLattice(policy));
  for (size_t i = 0; i < tolerances.size(); ++i) {
    if (tolerances[i].size() > 0 && costs.terminals()[i].when.Holds(state, 0)) return true;
  }
  return false;
}

EndCluster FindLargestCluster(const Policy& policy, const std::vector<const RolloutResult*>& ends,
                              AxisSet free_axes) {
  EndCluster largest;
  for (const RolloutResult* center : ends) {
    EndCluster cluster{center, &policy.SelectPolicy(center->final_state), free_axes};
    for (const RolloutResult* other : ends) {
      if (MeasureCellDistance(*cluster.parent, center->final_state, other->final_state,
                              free_axes) <= kLocal.cluster_radius)
        cluster.states.push_back(other->final_state);
    }
    if (cluster.states.size() > largest.states.size()) largest = std::move(cluster);
  }
  return largest;
}

// The angles that neither the cost near `state` nor a terminal condition depends on. The edge of
// an arc would steer such an angle for no reason, so it is free even if the rollouts agree on it.
AxisSet FindUnconstrainedAngles(const Problem& problem, const BoundedVector& state) {
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  const BoundedVector& action = problem.actions.min_action();
  AxisSet angles;
  for (int i = 0; i < state.size(); ++i) {
    const StateAxis& axis = problem.spaces.state.axes[i];
    BoundedVector turned = state;
    turned[i] = axis.Wrap(state[i] + axis.width() / std::numbers::e);
    angles[i] =
        axis.periodic &&
        costs.EvaluateRunningCost(turned, action) == costs.EvaluateRunningCost(state, action) &&
        std::ranges::none_of(costs.terminals(), [&](const Costs::Terminal& terminal) {
          return terminal.when.expression().ReadsVariable(i);
        });
  }
  return angles;
}

// A goal may leave some states free, such as a heading. They are freed one at a time, until a
// quarter of the ends are in one cluster.
EndCluster FindGoalCluster(const Policy& policy, const std::vector<const RolloutResult*>& ends) {
  const size_t dimensions = policy.problem->domain.size();
  if (ends.empty()) return {};
  EndCluster best = FindLargestCluster(
      policy, ends, FindUnconstrainedAngles(*policy.problem, ends.front()->final_state));
  while (4 * best.states.size() < ends.size() && best.free_axes.count() + 1 < dimensions) {
    const AxisSet free_axes = best.free_axes;
    for (size_t i = 0; i < dimensions; ++i) {
      EndCluster cluster = FindLargestCluster(policy, ends, AxisSet(free_axes).set(i));
      if (cluster.states.size() > best.states.size()) best = std::move(cluster);
    }
    if (best.free_axes == free_axes) break;
  }
  return best;
}

std::optional<EndCluster> FindImpreciseEnds(const PreparedProblem& prepared, const Policy& policy,
                                            const RolloutResults& results) {
  std::vector<const RolloutResult*> stalled;
  std::vector<const RolloutResult*> exited;
  for (const RolloutResult& result : results) {
    if (HasStalled(prepared, policy, result)) stalled.push_back(&result);
    if (result.HasExited() && prepared.problem->domain.Contains(result.final_state))
      exited.push_back(&result);
  }
  // Exits show where a small goal is. Stalls beside it are then within its local domain.
  if (EndCluster cluster = FindGoalCluster(policy, exited);
      cluster.center != nullptr &&
      IsInUnresolvedTerminal(*cluster.parent, cluster.center->final_state)) {
    return cluster;
  }
  EndCluster cluster = FindGoalCluster(policy, stalled);
  const double min_count = prepared.problem->task.spec.has_first_exit()
                               ? 1
                               : kLocal.min_cluster_fraction * static_cast<double>(results.size());
  if (static_cast<double>(cluster.states.size()) < min_count) return std::nullopt;
  return cluster;
}

// Also writes the cell counts.
StateSpace MakeLocalDomain(const StateSpace& outer_domain, const EndCluster& cluster,
                           std::vector<int>& cell_counts) {
  const Lattice& parent = GetLattice(*cluster.parent);
  const LocalResolution resolution = GetLocalResolution(parent.dimensions());
  StateSpace domain = outer_domain;
  cell_counts.assign(domain.size(), resolution.cell_count);
  for (int i = 0; i < domain.size(); ++i) {
    StateAxis& axis = domain.axes[i];
    // On a coarse parent, a third of its extent still gives a useful refinement.
    const double half_width = std::max(kLocal.cluster_radius + 0.5,
                                       std::min(resolution.half_width, parent.cells()[i] / 6.0)) /
                              parent.cells_per_unit(i);
    if (cluster.free_axes[i] || 2.5 * half_width > axis.width()) continue;
    double center = cluster.center->final_state[i];
    if (!axis.periodic) center = std::clamp(center, axis.min + half_width, axis.max - half_width);
    axis.periodic = false;
    axis.min = center - half_width;
    axis.max = center + half_width;
  }
  return domain;
}

// The least sublevel set that has the cluster and the states around it from which the parent cannot
// find the goal. States whose value is a penalty are left out.
double ChooseHandoverValue(const PreparedProblem& local, const ValueFunction& value_function,
                           const EndCluster& cluster) {
  const Lattice& parent = GetLattice(*cluster.parent);
  const auto evaluate = [&](const BoundedVector& state) {
    return value_function.Evaluate(local.problem->MapToDomain(state));
  };
  const BoundedVector& center = cluster.center->final_state;
  const double max_value = evaluate(center) + 5 * local.scales.traversal_cost;
  double handover_value = evaluate(center);
  const auto include = [&](const BoundedVector& state) {
    if (const double value = evaluate(state); value < max_value)
      handover_value = std::max(handover_value, value);
  };
  std::ranges::for_each(cluster.states, include);
  const BoundedVector radii = kLocal.cluster_radius * GetCellWidths(parent);
  for (unsigned corner = 0; corner < 1U << center.size(); ++corner) {
    BoundedVector state = center;
    for (int i = 0; i < center.size(); ++i) state[i] += AxisSet(corner)[i] ? radii[i] : -radii[i];
    include(state);
  }
  return handover_value;
}

absl::StatusOr<std::optional<Policy>> SolveLocalPolicy(const PreparedProblem& prepared,
                                                       const FittedModel& fitted_model,
                                                       const LatticeRefinementSchedule& schedule,
                                                       const EndCluster& cluster,
                                                       const Progress& progress) {
  std::vector<int> cell_counts;
  const StateSpace domain = MakeLocalDomain(prepared.problem->domain, cluster, cell_counts);
  const Problem& problem = *prepared.problem;
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  if (problem.task.spec.has_first_exit() &&
      std::ranges::none_of(costs.terminals(), [&](const Costs::Terminal& terminal) {
        return terminal.when.MayHold(StateBox::CreateFromRanges(domain), {0, 0});
      })) {
    return std::nullopt;
  }
  SearchOptions search{.domain = domain, .action_radius_factor = kLocal.action_radius_factor};
  // A run that exits does so in motion, so its last action is no steady one.
  if (!prepared.problem->task.spec.has_first_exit() && !cluster.center->HasExited())
    search.steady_action = cluster.center->mean_final_action;
  KLPLAN_TRY(const PreparedProblem local, PrepareProblem(prepared, fitted_model, search));
  if (!schedule.CheckMemoryLimit(cell_counts, 1).ok()) return std::nullopt;
  local.problem->penalty_weights.forbidden = prepared.problem->penalty_weights.forbidden;
  KLPLAN_TRY(const LatticeSolution solution,
             LatticeSolution::Solve(local, cell_counts, ChooseHoldSteps(local, cell_counts),
                                    nullptr, progress));
  if (!solution.IsUsable(local.problem->task)) return std::nullopt;
  return Policy{
      .problem = local.problem,
      .value_function = solution.value_function,
      .look_ahead = {.hold_steps = std::max(solution.hold_steps, kLocal.min_long_hold_steps),
                     .newton_iteration_count = kLocal.min_newton_iteration_count},
      .regulator = std::nullopt,
      .handover_value = ChooseHandoverValue(local, *solution.value_function, cluster)};
}

}  // namespace

absl::Status OfferLocalPolicies(const PreparedProblem& prepared, const FittedModel& fitted_model,
                                const LatticeRefinementSchedule& schedule, absl::Time deadline,
                                PolicySelector& selector, const Progress& progress) {
  const Task& task = prepared.problem->task;
  const auto measure_final_cost = [&](const RolloutResults& results) {
    return ComputeMean(results, &RolloutResult::final_running_cost) -
           std::max(prepared.running_cost_lower_bound,
                    prepared.scales.min_running_cost - prepared.scales.running_cost_scale);
  };
  // An exit needs no precision beyond its set.
  const Preference precision_preference =
      task.spec.has_first_exit() ? kPreferIncumbent : kPreferNeither;
  while (task.horizon == 0 && selector.policy().local_policies.size() < kLocal.max_policy_count &&
         (task.spec.has_first_exit() || absl::Now() < deadline)) {
    Policy policy = selector.policy();
    const std::optional<EndCluster> cluster =
        FindImpreciseEnds(prepared, selector.policy(), selector.results());
    if (!cluster) break;
    // With its heading free, a vehicle would turn round to remove each small sideways error. Under
    // a disturbance, such as a moving goal, that loses far more than the precision gains.
    if (!task.can_exit() &&
        FindUnconstrainedAngles(*prepared.problem, cluster->center->final_state).any()) {
      break;
    }
    progress.Report("refining the lattice around the goal");
    KLPLAN_TRY(std::optional<Policy> local,
               SolveLocalPolicy(prepared, fitted_model, schedule, *cluster, progress));
    if (!local) break;
    policy.local_policies.push_back(*std::move(local));
    const double final_cost = measure_final_cost(selector.results());
    KLPLAN_TRY(bool is_accepted, selector.OfferPolicy(policy, kPreferCandidate));
    // A long hold stalls less often, but a single step is more precise.
    if (std::exchange(policy.local_policies.back().look_ahead.hold_steps, 1) > 1) {
      KLPLAN_TRY(
          const bool is_better,
          selector.OfferPolicy(policy, is_accepted ? precision_preference : kPreferCandidate));
      is_accepted |= is_better;
    }
    if (!is_accepted ||
        (!task.can_exit() && measure_final_cost(selector.results()) >
                                 (1 - kLocal.min_final_cost_reduction) * final_cost)) {
      break;
    }
  }
  return absl::OkStatus();
}

}  // namespace klplan
