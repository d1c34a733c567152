#include "core/solvers/region_of_attraction.h"

#include <Eigen/Cholesky>

#include "core/base/statistics.h"
#include "core/simulation/closed_loop.h"

namespace klplan {
namespace {

constexpr int kLevelCandidateCount = 12;
constexpr double kLevelCostTolerance = 0.05;
constexpr double kLevelOvershoot = 1.05;
// In standard deviations of a step's error, since the LQR ignores the constraints' margins.
constexpr double kRegionClearance = 5;
constexpr int kMaxRegionBoxCount = 4096;
// Of the greatest, in widths of the domain. It bounds the region along a state that costs nothing.
constexpr double kMinRelativeCurvature = 1e-4;

// Whether `condition` may hold near {center + shape z : |z| <= 1}, by branch and bound on z.
bool MayIntersectEllipsoid(const Condition& condition, const BoundedVector& center,
                           const Matrix& shape, const BoundedVector& margins) {
  // Each box has a centre and half-widths.
  std::vector<std::pair<BoundedVector, BoundedVector>> boxes = {
      {BoundedVector::Zero(center.size()), BoundedVector::Ones(center.size())}};
  for (int count = 0; !boxes.empty(); ++count) {
    if (count == kMaxRegionBoxCount) return true;
    auto [position, half_widths] = boxes.back();
    boxes.pop_back();
    if ((position.cwiseAbs() - half_widths).cwiseMax(0).norm() > 1 ||
        !condition.MayHold(
            StateBox::CreateAround(center + shape.lazyProduct(position),
                                   shape.cwiseAbs().lazyProduct(half_widths) + margins),
            {0, 0})) {
      continue;
    }
    Index axis = 0;
    if (half_widths.maxCoeff(&axis) < 0.02) return true;
    half_widths[axis] /= 2;
    for (const double sign : {-1.0, 1.0})
      boxes.emplace_back(position, half_widths).first[axis] += sign * half_widths[axis];
  }
  return false;
}

bool IsClearOfConditions(const Problem& problem, const Costs& costs, const BoundedVector& center,
                         const Matrix& shape) {
  const auto intersects = [&](const Condition& condition) {
    return MayIntersectEllipsoid(
        condition, center, shape,
        kRegionClearance * problem.margin_deviations.cwiseProduct(
                               problem.dynamics.shape.ComputeScaleFactors(center)));
  };
  return std::ranges::none_of(costs.forbidden(), intersects) &&
         std::ranges::none_of(costs.terminals(), intersects, &Costs::Terminal::when);
}

// The cost of one step at the equilibrium.
double ComputeSteadyCost(const Problem& problem, const Regulator& regulator, ClosedLoop& loop) {
  return loop.plant().EvaluateRunningCost(regulator.state, regulator.action) * problem.spaces.dt;
}

// Whether a rollout from `deviation` stays in the region, converges, and costs what was predicted.
bool VerifyLqrRollout(const Problem& problem, const Regulator& exact, const Regulator& regulator,
                      BoundedVector deviation, int step_count, ClosedLoop& loop,
                      ActionGridPredictions& grid_predictions) {
  const double steady_cost = ComputeSteadyCost(problem, regulator, loop);
  const double level = regulator.region_level;
  const double predicted = exact.EvaluateCostToGo(deviation) - regulator.value;
  loop.Reset(regulator.state + deviation);
  loop.plant().PredictGridActions(loop.state(), grid_predictions);
  if (grid_predictions.GetMinUncertainty() > UncertaintyTable::kOutOfDistributionThreshold)
    return false;
  double cost = 0;
  double discount_factor = 1;
  for (int i = 0; i < step_count && regulator.EvaluateQuadraticForm(deviation) > level / 100; ++i) {
    const ControlStep step = loop.Advance();
    deviation = problem.spaces.state.ComputeDifference(regulator.state, loop.state());
    if (step.termination || step.is_forbidden || !problem.domain.Contains(loop.state()) ||
        !(regulator.EvaluateQuadraticForm(deviation) <= kLevelOvershoot * level)) {
      return false;
    }
    cost += discount_factor * (step.cost - steady_cost);
    discount_factor *= problem.task.discount;
  }
  cost += discount_factor * (exact.EvaluateCostToGo(deviation) - regulator.value);
  return regulator.EvaluateQuadraticForm(deviation) < level / 2 &&
         std::abs(cost - predicted) <= kLevelCostTolerance * level;
}

// Whether the policy's search leaves the equilibrium and is right to, as on a limit cycle that
// passes through it.
bool IsEquilibriumSuboptimal(const Policy& policy, const Regulator& regulator, int step_count) {
  const double level = regulator.region_level;
  const Problem& problem = *policy.problem;
  ClosedLoop loop(policy);
  const double steady_cost = ComputeSteadyCost(problem, regulator, loop);
  loop.Reset(regulator.state);
  double extra_cost = 0;
  double discount_factor = 1;
  bool has_left = false;
  for (int i = 0; i < step_count; ++i, discount_factor *= problem.task.discount) {
    const ControlStep step = loop.Advance();
    extra_cost += discount_factor * (step.cost - steady_cost);
    if (step.termination) {
      return step.termination == TerminationReason::kTerminal &&
             extra_cost - discount_factor * regulator.value < -level;
    }
    has_left |= regulator.EvaluateQuadraticForm(
                    problem.spaces.state.ComputeDifference(regulator.state, loop.state())) > level;
  }
  return has_left && extra_cost + discount_factor * (policy.value_function->Evaluate(loop.state()) -
                                                     regulator.value) <
                         -level;
}

}  // namespace

std::optional<Regulator> EstimateRegionOfAttraction(const Policy& policy, const Regulator& exact,
                                                    int step_count) {
  const Problem& problem = *policy.problem;
  const Vector widths = problem.domain.GetWidths();
  Regulator regulator = exact;
  regulator.value_hessian.diagonal() +=
      kMinRelativeCurvature *
      exact.value_hessian.diagonal().cwiseProduct(widths.cwiseAbs2()).maxCoeff() *
      widths.cwiseAbs2().cwiseInverse();
  const Eigen::LLT<Matrix> factor(regulator.value_hessian);
  if (factor.info() != Eigen::Success) return std::nullopt;
  const int size = problem.domain.size();
  // Maps the unit sphere onto the level 1 / 2.
  const Matrix shape = factor.matrixU().solve(Matrix::Identity(size, size));
  Policy regulated{policy.problem, policy.value_function, {}, regulator};
  regulated.regulator->region_level = std::numeric_limits<double>::infinity();
  ClosedLoop loop(regulated);
  ActionGridPredictions grid_predictions(problem);
  double radius = 0.4 / shape.rowwise().norm().cwiseQuotient(problem.domain.GetWidths()).maxCoeff();
  for (int i = 0; i < kLevelCandidateCount; ++i, radius /= 1.6) {
    regulator.region_level = radius * radius / 2;
    bool is_verified = IsClearOfConditions(problem, loop.plant().costs(), regulator.state,
                                           std::sqrt(kLevelOvershoot) * radius * shape);
    for (int probe = 1; is_verified && probe <= 4 * size * size; ++probe) {
      const Vector direction =
          (GetLowDiscrepancyPoint(probe, size).array() - 0.5).matrix().normalized();
      is_verified = VerifyLqrRollout(problem, exact, regulator, radius * shape * direction,
                                     step_count, loop, grid_predictions);
    }
    if (!is_verified) continue;
    if (IsEquilibriumSuboptimal(policy, regulator, step_count)) break;
    return regulator;
  }
  return std::nullopt;
}

}  // namespace klplan
