#include "core/solvers/uncertainty_table.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/base/statistics.h"

namespace klplan {
namespace {

// The score rises from 0 to 1 between these relative errors.
constexpr double kZeroScoreError = 0.1;
constexpr double kFullScoreError = 0.4;
constexpr int kScreeningPointCount = 1024;
constexpr double kMaxEntryCount = 20'000;
constexpr double kCompactEntryCount = 300;  // For a policy that should take a few kilobytes.
constexpr int kMaxUncertaintyCellCount = 32;

}  // namespace

Vector ConvertErrorsToScores(const Vector& relative_errors) {
  return ((relative_errors.array() - kZeroScoreError) / (kFullScoreError - kZeroScoreError)).min(1);
}

// The error is relative to the predicted step, or to a typical step if that is larger.
Vector ComputeUncertaintyScores(const Problem& problem, const FittedModel& fitted_model,
                                Index count, const std::function<StateAction(Index)>& get_point) {
  Matrix inputs(fitted_model.dynamics.encoder.size(), count);
  Matrix sizes(count, fitted_model.scales.size());
  PerWorker<Predictor> predictors(problem.spaces, fitted_model.dynamics);
  ParallelFor(count, 256, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto [state, action] = get_point(i);
      fitted_model.dynamics.encoder.Encode(state, action, inputs.col(i).data());
      sizes.row(i) = predictors.GetThreadWorkspace()
                         .PredictIncrement(state, action)
                         .cwiseQuotient(fitted_model.scales)
                         .cwiseAbs()
                         .cwiseMax(1);
    }
  });
  return ConvertErrorsToScores(fitted_model.ComputeUncertainty(inputs.transpose())
                                   .cwiseQuotient(sizes)
                                   .rowwise()
                                   .maxCoeff());
}

UncertaintyTable TabulateUncertainty(const Problem& problem, const FittedModel& fitted_model) {
  const StateSpace& domain = problem.domain;
  if (domain.size() > kMaxLatticeDimensions) return {};
  const Encoder& encoder = fitted_model.dynamics.encoder;
  const std::vector<BoundedVector>& actions = problem.actions.grid_points();
  const double input_count = std::max<double>(1, static_cast<double>(encoder.states.size()));
  const double points_per_axis =
      std::pow((problem.task.spec.method() == "bases" ? kCompactEntryCount : kMaxEntryCount) /
                   static_cast<double>(actions.size()),
               1 / input_count);
  std::vector<int> cell_counts(domain.size(), 1);
  for (const Input& input : encoder.states) {
    cell_counts[input.index] =
        std::clamp(static_cast<int>(points_per_axis) - 1, 4, kMaxUncertaintyCellCount);
  }
  UncertaintyTable table{Lattice(domain, cell_counts), {}};

  // Most models are certain everywhere, which a few points, corners among them, are enough to show.
  const Vector screened =
      ComputeUncertaintyScores(problem, fitted_model, kScreeningPointCount, [&](Index i) {
        BoundedVector fractions = GetLowDiscrepancyPoint(static_cast<int>(i), domain.size());
        if (i % 7 == 0) fractions = fractions.array().round();
        return StateAction(domain.MapFromUnitCube(fractions), actions[i % actions.size()]);
      });
  if (screened.maxCoeff() <= 0) return table;

  const Index point_count = table.lattice.size();
  table.values =
      ComputeUncertaintyScores(
          problem, fitted_model, point_count * std::ssize(actions),
          [&](Index i) {
            return StateAction(table.lattice.GetState(table.lattice.GetIndices(i % point_count)),
                               actions[i / point_count]);
          })
          .reshaped(point_count, std::ssize(actions));
  return table;
}

}  // namespace klplan
