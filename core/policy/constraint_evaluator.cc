#include "core/policy/constraint_evaluator.h"

#include <numbers>

namespace klplan {
namespace {

// In standard deviations. The tail beyond it has probability 1e-9.
constexpr double kNegligibleDistance = 6;
// In standard deviations: the clearance between two steps, where no sample reveals the distance.
constexpr double kSegmentClearance = 2;
// A step within a region pays this fraction of the penalty for entering it. At the full penalty,
// the values where entry is unavoidable would grow as dt shrinks, and interpolation would spread
// them.
constexpr double kInsidePenaltyFactor = 0.02;

double ComputeTailProbability(double distance) {
  return distance > kNegligibleDistance ? 0 : std::erfc(distance / std::numbers::sqrt2) / 2;
}

}  // namespace

ConstraintEvaluator::ConstraintEvaluator(const Problem& problem, const Costs& costs)
    : problem_(problem),
      costs_(costs),
      terminal_tolerances_(costs.terminals().size()),
      deviations_(BoundedVector::Zero(problem.spaces.state.size())) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<Interval> unbounded(kMaxStates + 1, {-kInfinity, kInfinity});
  for (const Costs::Terminal& terminal : costs.terminals()) {
    is_adverse_.push_back(problem.margin_deviations.size() > 0 &&
                          terminal.cost.EvaluateBounds(unbounded).max > problem.value_lower_bound);
  }
  nearby_forbidden_.reserve(costs.forbidden().size());
  nearby_terminals_.reserve(costs.terminals().size());
}

void ConstraintEvaluator::SetTerminalTolerances(std::vector<BoundedVector> tolerances) {
  terminal_tolerances_ = std::move(tolerances);
}

// Not inlined, since the integrator flattens its callees and most steps are far from a condition.
[[gnu::noinline]] bool ConstraintEvaluator::SelectNearbyConditions(const BoundedVector& state,
                                                                   const StateBox& bounds,
                                                                   Interval time) {
  if (problem_.margin_deviations.size() > 0) {
    deviations_ = problem_.margin_deviations;
    if (const HeteroscedasticNoiseModel& shape = problem_.dynamics.shape; shape.varies())
      deviations_.array() *= shape.ComputeScaleFactors(state).array();
  }
  const BoundedVector margins = kNegligibleDistance * deviations_;
  const StateBox box{bounds.min - margins, bounds.max + margins};
  nearby_forbidden_.clear();
  for (const Condition& region : costs_.forbidden()) {
    if (region.MayHold(box, time)) nearby_forbidden_.push_back(&region);
  }
  nearby_terminals_.clear();
  for (size_t i = 0; i < terminal_tolerances_.size(); ++i) {
    const BoundedVector& tolerance = terminal_tolerances_[i];
    if (costs_.terminals()[i].when.MayHold(
            tolerance.size() == 0 ? box : StateBox{box.min - tolerance, box.max + tolerance}, time))
      nearby_terminals_.push_back(i);
  }
  return !nearby_forbidden_.empty() || !nearby_terminals_.empty();
}

[[gnu::noinline]] ConstraintEvaluator::Violation ConstraintEvaluator::EvaluateViolation(
    const BoundedVector& from, const BoundedVector& to, Interval time) const {
  Violation violation;
  for (const Condition* region : nearby_forbidden_) {
    const double distance = region->ComputeSignedDistance(to, deviations_, time.max);
    BoundedVector clearance = kSegmentClearance * deviations_;
    const bool is_clear = !region->MayHold(StateBox::CreateAround(to, clearance), time);
    // A condition without a gradient, such as floor(x) == 2, has only that test for its margin.
    double probability =
        std::isinf(distance) && distance > 0 && !is_clear ? 0.5 : ComputeTailProbability(distance);
    const bool starts_inside = region->Holds(from, time.min);
    if (distance > 0 && !starts_inside &&
        region->MayHold(StateBox::CreateHull(from, to, clearance), time)) {
      if (!is_clear || region->MayHold(StateBox::CreateAround(from, clearance), time))
        clearance.setZero();
      if (region->IntersectsSegment(from, to, clearance, time)) probability = 1;
    }
    // The penalty grows with the depth, which leads out by the shortest way.
    const double depth = distance < 0 && std::isfinite(distance) ? -distance : 0;
    const double factor =
        (probability + std::log1p(depth) / 10) *
        (starts_inside && problem_.margin_deviations.size() > 0 ? kInsidePenaltyFactor : 1);
    violation = {std::max(violation.probability, probability),
                 std::max(violation.penalty_factor, factor)};
  }
  return violation;
}

[[gnu::noinline]] std::optional<ConstraintEvaluator::Exit> ConstraintEvaluator::EvaluateExit(
    const BoundedVector& state, double discount_factor, ExitRisk& risk) const {
  const double time = costs_.time();
  for (const size_t i : nearby_terminals_) {
    const Costs::Terminal& terminal = costs_.terminals()[i];
    const BoundedVector& tolerance = terminal_tolerances_[i];
    if (tolerance.size() == 0
            ? terminal.when.Holds(state, time)
            : terminal.when.MayHold(StateBox::CreateAround(state, tolerance), {time, time})) {
      const bool is_exact = tolerance.size() > 0 || problem_.margin_deviations.size() == 0;
      return Exit{costs_.EvaluateTerminalCost(terminal, state),
                  is_exact ? 0
                           : ComputeTailProbability(
                                 -terminal.when.ComputeSignedDistance(state, deviations_, time))};
    }
    if (!is_adverse_[i]) continue;
    // The value function just beyond the boundary, which the noise reaches, has the other half.
    const double probability =
        (1 - risk.probability) / 2 *
        ComputeTailProbability(terminal.when.ComputeSignedDistance(state, deviations_, time));
    const double cost = probability > 0 ? costs_.EvaluateTerminalCost(terminal, state) : 0;
    if (!std::isfinite(cost)) continue;  // It need only be defined where the condition holds.
    risk.probability += static_cast<float>(probability);
    risk.cost += static_cast<float>(discount_factor * probability * cost);
  }
  return std::nullopt;
}

}  // namespace klplan
