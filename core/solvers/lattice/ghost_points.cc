#include "core/solvers/lattice/ghost_points.h"

#include <span>

#include "core/base/parallel.h"
#include "core/policy/step_evaluator.h"

namespace klplan {
namespace {

// Whether the state is forbidden, or is the nearer end of an edge that passes through a region.
bool IsBlocked(const Condition& region, const BoundedVector& state,
               const BoundedVector& cell_widths, double seconds) {
  const Interval time{seconds, seconds};
  if (!region.MayHold(StateBox::CreateAround(state, cell_widths / 2), time)) return false;
  if (region.Holds(state, seconds)) return true;
  for (int i = 0; i < state.size(); ++i) {
    for (const double sign : {-1.0, 1.0}) {
      const BoundedVector edge = sign * cell_widths[i] * BoundedVector::Unit(state.size(), i);
      if (!region.Holds(state + edge, seconds) &&
          region.IntersectsSegment(state, state + edge / 2, BoundedVector::Zero(state.size()),
                                   time))
        return true;
    }
  }
  return false;
}

// The last permitted state on the way from `outside` along `edge`. A wall that blocks a point lies
// within half an edge beyond it.
BoundedVector FindBoundaryState(const Costs& costs, const BoundedVector& outside,
                                const BoundedVector& edge, double seconds) {
  constexpr int kBisectionCount = 7;
  const auto is_permitted = [&](double fraction) {
    return std::ranges::none_of(costs.forbidden(), [&](const Condition& region) {
      return region.IntersectsSegment(outside, outside + fraction * edge,
                                      BoundedVector::Zero(edge.size()), {seconds, seconds});
    });
  };
  Interval bracket{0, 1.5};
  if (is_permitted(bracket.max)) return outside + edge;
  for (int i = 0; i < kBisectionCount; ++i) {
    const double middle = (bracket.min + bracket.max) / 2;
    (is_permitted(middle) ? bracket.min : bracket.max) = middle;
  }
  return outside + bracket.min * edge;
}

bool IsViolationUnavoidable(const Problem& problem, StepEvaluator& step_evaluator,
                            const BoundedVector& state, int hold_steps, int first_step) {
  return std::ranges::all_of(problem.actions.grid_points(), [&](const BoundedVector& action) {
    const StepPrediction prediction{action,
                                    step_evaluator.predictor().PredictIncrement(state, action)};
    return step_evaluator.IntegrateConstantAction(state, prediction, hold_steps, first_step)
        .is_violation_likely;
  });
}

}  // namespace

GhostPoints::GhostPoints(const Problem& problem, const Lattice& lattice, int hold_steps,
                         int first_step, double min_increment) {
  if (problem.task.spec.forbidden().empty()) return;
  const Costs costs = Costs::Create(problem.task.spec, problem.spaces).value();
  const double time = first_step * problem.spaces.dt;
  const BoundedVector cell_widths = GetCellWidths(lattice);
  // The number of edges from each point to the nearest one outside.
  constexpr uint8_t kUnreached = 255;
  std::vector<uint8_t> layers(lattice.size());
  ParallelFor(lattice.size(), 1024, [&](Index begin, Index end) {
    lattice.ForEach(begin, end, [&](Index point, const Lattice::Indices& indices) {
      const BoundedVector state = lattice.GetState(indices);
      if (std::ranges::any_of(costs.forbidden(), [&](const Condition& region) {
            return IsBlocked(region, state, cell_widths, time);
          }))
        layers[point] = kUnreached;
    });
  });
  // The corners of a cell are at most as many edges apart as there are dimensions.
  for (int layer = 1; layer <= lattice.dimensions(); ++layer) {
    lattice.ForEach(0, lattice.size(), [&](Index point, const Lattice::Indices& indices) {
      if (layers[point] != kUnreached) return;
      const size_t source_count = sources_.size();
      for (int i = 0; i < lattice.dimensions(); ++i) {
        for (const int offset : {-1, 1}) {
          const Index neighbour =
              point +
              (lattice.WrapAndClamp(i, indices[i] + offset) - indices[i]) * lattice.stride(i);
          if (layers[neighbour] < layer) sources_.push_back(neighbour);
        }
      }
      if (sources_.size() == source_count) return;
      layers[point] = static_cast<uint8_t>(layer);
      ghosts_.push_back({point, sources_.size(), min_increment});
    });
  }
  PerWorker<StepEvaluator> step_evaluators(problem);
  ParallelFor(std::ssize(ghosts_), 64, [&](Index begin, Index end) {
    for (Index i = begin; i < end && layers[ghosts_[i].point] == 1; ++i) {
      Ghost& ghost = ghosts_[i];
      const BoundedVector state = lattice.GetState(lattice.GetIndices(ghost.point));
      const auto is_unavoidable_from = [&](Index source) {
        const BoundedVector outside = lattice.GetState(lattice.GetIndices(source));
        const BoundedVector boundary = FindBoundaryState(
            costs, outside, problem.domain.ComputeDifference(outside, state), time);
        return IsViolationUnavoidable(problem, step_evaluators.GetThreadWorkspace(), boundary,
                                      hold_steps, first_step);
      };
      const size_t first = i == 0 ? 0 : ghosts_[i - 1].sources_end;
      if (std::ranges::any_of(std::span(sources_).subspan(first, ghost.sources_end - first),
                              is_unavoidable_from)) {
        ghost.increment += problem.penalty_weights.forbidden * problem.spaces.dt;
      }
    }
  });
}

void GhostPoints::Fill(Vector& values) const {
  size_t source = 0;
  for (const Ghost& ghost : ghosts_) {
    double max_value = values[sources_[source]];
    for (; source < ghost.sources_end; ++source)
      max_value = std::max(max_value, values[sources_[source]]);
    values[ghost.point] = max_value + ghost.increment;
  }
}

}  // namespace klplan
