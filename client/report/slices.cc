#include "client/report/slices.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

namespace klplan {
namespace {

constexpr int kArrowCount = 17;

struct SliceResolution {
  int point_count;  // One more than a multiple of kArrowCount - 1.
  int level_count;
};

// Limits the total to about 170,000 queries for any `state_count`.
SliceResolution GetSliceResolution(int state_count) {
  constexpr std::array<SliceResolution, 6> kResolutions = {
      {{257, 1}, {97, 1}, {49, 9}, {33, 5}, {17, 3}, {17, 2}}};
  return state_count <= std::ssize(kResolutions) ? kResolutions[state_count - 1]
                                                 : SliceResolution{17, 1};
}

std::vector<double> ComputeSliceLevels(const StateAxis& axis, int count, double reference_state) {
  std::vector<double> levels(count);
  for (int i = 0; i < count; ++i) levels[i] = axis.min + (i + 0.5) / count * axis.width();
  *std::ranges::min_element(levels, {}, [&](double level) {
    return std::abs(level - reference_state);
  }) = reference_state;
  return levels;
}

void AddSlices(int x, int y, int axis_index, BoundedVector fixed_state, PlaneSlices& plane_slices) {
  if (axis_index == fixed_state.size()) {
    plane_slices.slices.push_back({x, y, fixed_state});
    return;
  }
  for (const double level : plane_slices.levels[axis_index]) {
    fixed_state[axis_index] = level;
    AddSlices(x, y, axis_index + 1, fixed_state, plane_slices);
    if (axis_index == x || axis_index == y) return;
  }
}

void EvaluateSlice(Controller& controller, int point_count, PlaneSlice& slice) {
  const Spaces& spaces = controller.spaces();
  const int arrow_stride = (point_count - 1) / (kArrowCount - 1);
  const BoundedVector zero_action = BoundedVector::Zero(spaces.action.size());
  BoundedVector state = slice.fixed_state;
  for (int row = 0; row < (slice.x == slice.y ? 1 : point_count); ++row) {
    for (int column = 0; column < point_count; ++column) {
      for (const auto& [index, grid_index] : {std::pair{slice.y, row}, {slice.x, column}}) {
        const StateAxis& axis = spaces.state.axes[index];
        state[index] = std::lerp(axis.min, axis.max, grid_index / (point_count - 1.0));
      }
      const ControlOutput control_output = controller.ComputeAction(state);
      slice.costs_to_go.push_back(control_output.cost_to_go);
      slice.statuses.push_back(
          static_cast<char>('0' + static_cast<int>(control_output.action_status)));
      if (row % arrow_stride != 0 || column % arrow_stride != 0) continue;
      for (const BoundedVector& action : {zero_action, control_output.action}) {
        const BoundedVector rate =
            controller.step_evaluator().predictor().PredictIncrement(state, action) / spaces.dt;
        slice.drifts.insert(slice.drifts.end(), {rate[slice.x], rate[slice.y]});
      }
    }
  }
}

}  // namespace

PlaneSlices SlicePolicy(const Policy& policy, const Spaces& spaces,
                        const BoundedVector& reference_state) {
  const int state_count = spaces.state.size();
  const SliceResolution resolution = GetSliceResolution(state_count);
  PlaneSlices plane_slices{resolution.point_count, kArrowCount, {}, {}};
  for (int i = 0; i < state_count; ++i)
    plane_slices.levels.push_back(
        ComputeSliceLevels(spaces.state.axes[i], resolution.level_count, reference_state[i]));
  for (int x = 0; x < state_count; ++x) {
    for (int y = state_count == 1 ? 0 : x + 1; y < state_count; ++y)
      AddSlices(x, y, 0, reference_state, plane_slices);
  }
  std::atomic<size_t> next_slice_index = 0;
  std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Controller controller(policy);
      for (size_t i = next_slice_index++; i < plane_slices.slices.size(); i = next_slice_index++)
        EvaluateSlice(controller, plane_slices.point_count, plane_slices.slices[i]);
    });
  }
  threads.clear();
  return plane_slices;
}

}  // namespace klplan
