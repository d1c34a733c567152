#include "core/solvers/action_discretization.h"

#include "core/policy/step_evaluator.h"
#include "core/simulation/problem_scales.h"

namespace klplan {
namespace {

constexpr int kMaxLevelCount = 33;
constexpr int kMaxRefinedGridSize = 81;
constexpr int kInterpolationProbeCount = 16;

int GetInitialLevelCount(const ActionSpace& space, int action_index) {
  int other_combination_count = 1;
  for (int i = 0; i < space.size(); ++i) {
    if (i != action_index) other_combination_count *= space.axes[i].GetMinLevelCount();
  }
  const ActionAxis& axis = space.axes[action_index];
  return axis.continuous() && other_combination_count <= 8 ? 5 : axis.GetMinLevelCount();
}

// An odd count. The ends are exact, since they may be the limits that every answer keeps to.
Vector MakeUniformLevels(Index count, double min, double max) {
  Vector levels(count);
  for (Index i = 0; i < count; ++i)
    levels[i] = std::lerp(min, max, static_cast<double>(i) / static_cast<double>(count - 1));
  return levels;
}

Vector InsertMidpoints(const Vector& levels) {
  return MakeUniformLevels(2 * levels.size() - 1, levels[0], levels[levels.size() - 1]);
}

// Compares the midpoints of `grid`'s axis with what the lattice would interpolate there.
InterpolationErrors MeasureInterpolation(const Problem& problem, const ActionGrid& grid,
                                         int action_index, StepEvaluator& step_evaluator) {
  const Vector levels = InsertMidpoints(grid.levels()[action_index]);
  const Index last = levels.size() - 1;
  Eigen::Array2d errors = Eigen::Array2d::Zero();  // Of the increment, and of the cost.
  Eigen::Array2d sizes = Eigen::Array2d::Zero();
  Matrix increments(problem.domain.size(), levels.size());
  Vector costs(levels.size());
  for (int probe = 0; probe < kInterpolationProbeCount; ++probe) {
    BoundedVector state = GetProbeState(problem.domain, probe);
    problem.spaces.state.Wrap(state);
    BoundedVector action = problem.spaces.action.GetSafeAction()
                               .cwiseMax(grid.min_action())
                               .cwiseMin(grid.max_action());
    for (Index i = 0; i <= last; ++i) {
      action[action_index] = levels[i];
      increments.col(i) = step_evaluator.predictor()
                              .PredictIncrement(state, action)
                              .cwiseQuotient(problem.domain.GetWidths());
      costs[i] = step_evaluator.EvaluateRunningCost(state, action);
    }
    const auto get_second_difference = [&](Index i) {
      return costs[i - 2] - 2 * costs[i] + costs[i + 2];
    };
    Eigen::Array2d max_errors = Eigen::Array2d::Zero();
    for (Index i = 1; i < last; i += 2) {
      const Index left = std::max<Index>(2, std::min(i - 1, last - 4));
      const double curvature = LimitSecondDifference(
          get_second_difference(left), get_second_difference(std::min(left + 2, last - 2)));
      max_errors = max_errors.max(Eigen::Array2d(
          (increments.col(i) - (increments.col(i - 1) + increments.col(i + 1)) / 2).norm(),
          std::abs(costs[i] - (costs[i - 1] + costs[i + 1]) / 2 + curvature / 8)));
    }
    errors += max_errors;
    sizes +=
        Eigen::Array2d((increments.rowwise().maxCoeff() - increments.rowwise().minCoeff()).norm(),
                       costs.maxCoeff() - costs.minCoeff());
  }
  errors = (sizes > 0).select(errors / sizes, 0);
  return {errors[0], errors[1]};
}

}  // namespace

int CountMinGridActions(const ActionSpace& space) {
  int count = 1;
  for (int i = 0; i < space.size(); ++i) count *= GetInitialLevelCount(space, i);
  return count;
}

ActionGrid MakeUniformActionGrid(const ActionSpace& space, const ActionRange& range) {
  std::vector<Vector> levels;
  for (int i = 0; i < space.size(); ++i) {
    const ActionAxis& axis = space.axes[i];
    levels.push_back(axis.continuous() ? MakeUniformLevels(GetInitialLevelCount(space, i),
                                                           range.min[i], range.max[i])
                                       : Vector(AsVector(axis.values)));
  }
  return {space, std::move(levels)};
}

ActionGrid ChooseActionGrid(const Problem& problem, const ActionRange& range) {
  const ActionSpace& space = problem.spaces.action;
  // A lattice of many dimensions needs its memory more for states than for actions.
  const int max_size = problem.domain.size() <= 2 ? kMaxRefinedGridSize : kMaxRefinedGridSize / 8;
  ActionGrid grid = MakeUniformActionGrid(space, range);
  StepEvaluator step_evaluator(problem);
  for (int i = 0; i < space.size(); ++i) {
    while (space.axes[i].continuous() && grid.levels()[i].size() < kMaxLevelCount) {
      std::vector<Vector> levels = grid.levels();
      levels[i] = InsertMidpoints(levels[i]);
      if (grid.size() / grid.levels()[i].size() * levels[i].size() > max_size) break;
      const InterpolationErrors errors = MeasureInterpolation(problem, grid, i, step_evaluator);
      if (std::max(errors.increment, errors.cost) <= kInterpolationTolerance) break;
      grid = ActionGrid(space, std::move(levels));
    }
  }
  return grid;
}

InterpolationErrors MeasureInterpolationErrors(const Problem& problem, int action_index) {
  StepEvaluator step_evaluator(problem);
  return MeasureInterpolation(problem, problem.actions, action_index, step_evaluator);
}

}  // namespace klplan
