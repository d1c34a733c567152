#include "core/policy/action_refinement.h"

namespace klplan {
namespace {

// In grid spacings. The first stencil spans the error of the grid search's own parabolas.
constexpr double kInitialStencilSize = 0.25;
constexpr double kStencilReductionFactor = 3;

using ActionMatrix = Eigen::Matrix<double, kMaxActions, kMaxActions>;
using ActionVector = Eigen::Matrix<double, kMaxActions, 1>;

using ActionMask = std::array<bool, kMaxActions>;

// The Newton step over the variables that are not fixed, by Gauss-Jordan elimination. A variable
// without positive curvature does not move.
ActionVector SolveNewtonDirection(const ActionMatrix& hessian, const ActionVector& gradient,
                                  ActionMask is_fixed) {
  ActionMatrix system = hessian;
  ActionVector direction = -gradient;
  for (int i = 0; i < kMaxActions; ++i) {
    is_fixed[i] = is_fixed[i] || !(system(i, i) > 1e-9 * std::abs(hessian(i, i)));
    for (int row = 0; row < kMaxActions && !is_fixed[i]; ++row) {
      const double factor = row == i ? 0 : system(row, i) / system(i, i);
      system.row(row) -= factor * system.row(i);
      direction[row] -= factor * direction[i];
    }
  }
  for (int i = 0; i < kMaxActions; ++i)
    direction[i] = is_fixed[i] ? 0 : direction[i] / system(i, i);
  return direction;
}

// Minimises gradient' d + d' hessian d / 2 over min <= d <= max, which must contain zero, by the
// primal active-set method.
ActionVector SolveBoxQp(const ActionMatrix& hessian, const ActionVector& gradient,
                        const ActionVector& min, const ActionVector& max) {
  ActionVector step = ActionVector::Zero();
  ActionMask is_fixed{};
  for (int iteration = 0; iteration < 3 * kMaxActions; ++iteration) {
    const ActionVector direction =
        SolveNewtonDirection(hessian, gradient + hessian * step, is_fixed);
    double length = 1;
    int changed = -1;
    for (int i = 0; i < kMaxActions; ++i) {
      const double room = (direction[i] > 0 ? max[i] : min[i]) - step[i];
      if (direction[i] == 0 || room / direction[i] >= length) continue;
      length = room / direction[i];
      changed = i;
    }
    step += length * direction;
    // After a full step, release a bound whose multiplier has the wrong sign.
    const ActionVector slope = gradient + hessian * step;
    for (int i = 0; i < kMaxActions && changed < 0; ++i) {
      if (is_fixed[i] && slope[i] * (min[i] + max[i] - 2 * step[i]) < 0) changed = i;
    }
    if (changed < 0) break;
    is_fixed[changed] = !is_fixed[changed];
  }
  return step;
}

}  // namespace

EvaluatedAction RefineAction(const ActionSpace& space, const ActionGrid& grid,
                             const BoundedVector& initial, int iteration_count,
                             absl::FunctionRef<double(const BoundedVector&)> objective) {
  const int size = space.size();
  BoundedVector spacings = BoundedVector::Zero(size);
  for (int i = 0; i < size; ++i) {
    if (space.axes[i].continuous()) spacings[i] = grid.levels()[i][1] - grid.levels()[i][0];
  }
  EvaluatedAction best{initial, objective(initial)};
  const auto evaluate = [&](const BoundedVector& unclamped) {
    const BoundedVector action = unclamped.cwiseMax(grid.min_action()).cwiseMin(grid.max_action());
    if (action == best.action) return best.value;
    const double value = objective(action);
    if (value < best.value) best = {action, value};
    return value;
  };
  BoundedVector stencil = kInitialStencilSize * spacings;
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    const BoundedVector center =
        best.action.cwiseMax(grid.min_action() + stencil).cwiseMin(grid.max_action() - stencil);
    const double center_value = evaluate(center);
    ActionMatrix hessian = ActionMatrix::Zero();
    ActionVector gradient = ActionVector::Zero();
    ActionVector forward = ActionVector::Zero();
    ActionVector min_step = ActionVector::Zero();
    ActionVector max_step = ActionVector::Zero();
    const auto get_offset = [&](int i) -> BoundedVector {
      return stencil[i] * BoundedVector::Unit(size, i);
    };
    for (int i = 0; i < size; ++i) {
      if (stencil[i] == 0) continue;
      forward[i] = evaluate(center + get_offset(i)) - center_value;
      const double backward = evaluate(center - get_offset(i)) - center_value;
      gradient[i] = (forward[i] - backward) / 2;
      hessian(i, i) = forward[i] + backward;
      min_step[i] = (grid.min_action()[i] - center[i]) / stencil[i];
      max_step[i] = (grid.max_action()[i] - center[i]) / stencil[i];
      for (int j = 0; j < i; ++j) {
        if (stencil[j] == 0) continue;
        hessian(i, j) = hessian(j, i) = evaluate(center + get_offset(i) + get_offset(j)) -
                                        center_value - forward[i] - forward[j];
      }
    }
    const ActionVector step = SolveBoxQp(hessian, gradient, min_step, max_step);
    if (step.allFinite()) evaluate(center + stencil.cwiseProduct(step.head(size)));
    stencil /= kStencilReductionFactor;
  }
  return best;
}

}  // namespace klplan
