#include "core/finite/solvers/desirability.h"

#include "core/finite/block_reduction.h"
#include "core/finite/sparse/best_first.h"

namespace klplan::finite {
namespace {

constexpr double kRatioTolerance = 1e-11;
// Within this ratio of the components of y, the weights that underflowed do not matter.
constexpr double kMaxDynamicRange = 1e285;

bool IsWithinDynamicRange(double min_value, double max_value) {
  return min_value > 0 && max_value < kMaxDynamicRange * min_value;
}

void SubtractLogs(const Vector& y, Vector& values) {
  ParallelSweep(y.size(), [&](Id begin, Id end) {
    for (const Id state : Range(begin, end)) values[state] -= std::log(y[state]);
  });
}

}  // namespace

DesirabilitySolver::DesirabilitySolver(const StageProblem& stage, const SolveContext& context)
    : stage_(stage),
      progress_(context.progress),
      transitions_(stage.dynamics->transition_matrix),
      weights_(transitions_.GetEntryCount()),
      system_(SparseMatrixView(transitions_, weights_), context) {}

void DesirabilitySolver::RescaleWeights(const Vector& values, double gain) {
  const TransitionModel& dynamics = *stage_.dynamics;
  ParallelSweep(stage_.GetStateCount(), [&](Id begin, Id end) {
    double cached_exponent = 0;  // Most rows have one exponent, until the values differ.
    double factor = 1;
    for (const Id state : Range(begin, end)) {
      for (const Id entry : transitions_.GetRowEntries(state)) {
        const double exponent = (values[state] - values[transitions_.columns[entry]]) -
                                (stage_.costs[state] + dynamics.costs[entry] - gain);
        if (std::exchange(cached_exponent, exponent) != exponent) factor = std::exp(exponent);
        weights_[entry] =
            stage_.IsTerminal(state) ? 0 : dynamics.transition_matrix.weights[entry] * factor;
      }
    }
  });
}

DesirabilitySolver::Extrema DesirabilitySolver::ApplyOperator(const Vector& y, double scale,
                                                              Vector& product) const {
  const auto extrema = ReduceBlocks<4>(y.size(), [&](Index begin, Index length) {
    for (const Id state : Range(begin, begin + length)) {
      product[state] =
          stage_.IsTerminal(state) ? 1 : scale * transitions_.Dot(state, y.data(), weights_.data());
    }
    const auto segment = y.segment(begin, length).array();
    const Eigen::ArrayXd ratios = product.segment(begin, length).array() / segment;
    if (!std::isfinite(ratios.sum())) return Eigen::Array4d(0, kInfinity, 0, kInfinity);
    return Eigen::Array4d(ratios.minCoeff(), ratios.maxCoeff(), segment.minCoeff(),
                          segment.maxCoeff());
  });
  return {extrema.row(0).minCoeff(), extrema.row(1).maxCoeff(), extrema.row(2).minCoeff(),
          extrema.row(3).maxCoeff()};
}

void DesirabilitySolver::SolveFirstExit(Solution& solution) {
  const Vector terminal_indicator = (!stage_.terminal_costs.array().isNaN()).cast<double>();
  Vector values = solution.values;
  Vector product(values.size());
  // BiCGSTAB is accurate only in the large components, so rescaling may have to be repeated.
  for (double residual = kInfinity; !progress_.cancelled();) {
    RescaleWeights(values, 0);
    Vector y = Vector::Ones(values.size());
    ++solution.sweeps;
    if (!system_.Prepare(1) || !system_.Solve(terminal_indicator, 3e-14, y)) return;
    y = (terminal_indicator.array() > 0).select(1, y);
    const Extrema extrema = ApplyOperator(y, 1, product);
    const double previous_residual =
        std::exchange(residual, std::max(extrema.max_ratio - 1, 1 - extrema.min_ratio));
    if (!IsWithinDynamicRange(extrema.min_value, extrema.max_value) ||
        residual >= previous_residual / 2)
      return;
    SubtractLogs(y, values);
    if (residual > kRatioTolerance) continue;
    solution.values = std::move(values);
    solution.residual = residual;
    solution.converged = true;
    return;
  }
}

// The minimum and maximum of W y / y bracket the eigenvalue. Uses power iteration on rapidly mixing
// chains, and otherwise Noda iteration: inverse iteration shifted to the upper bound.
Solution DesirabilitySolver::SolveAverage() {
  constexpr int kMaxSweepCount = 400;
  constexpr int kStallCheckInterval = 8;
  constexpr int kSolvesPerShift = 4;
  constexpr double kShiftMargin = 1e-12;
  const double min_cost = stage_.costs.minCoeff() + AsVector(stage_.dynamics->costs).minCoeff();
  Solution solution;
  solution.values.setZero(stage_.GetStateCount());
  RescaleWeights(solution.values, min_cost);
  Vector y = Vector::Ones(stage_.GetStateCount());
  Vector product(y.size());
  Vector last_valid_y = y;  // The last y that was in range.
  double scale = 1;         // Keeps y near 1.
  double shift = kInfinity;
  double checked_residual = kInfinity;
  for (int& sweep = solution.sweeps; !progress_.cancelled(); ++sweep) {
    const Extrema extrema = ApplyOperator(y, scale, product);
    const double eigenvalue_bound = extrema.max_ratio / scale;
    if (!IsWithinDynamicRange(extrema.min_value, extrema.max_value) ||
        !IsWithinDynamicRange(extrema.min_value * extrema.min_ratio / scale, extrema.max_value))
      break;
    last_valid_y.swap(y);
    const double previous_residual =
        std::exchange(solution.residual, std::log(extrema.max_ratio / extrema.min_ratio) / 2);
    solution.gain = min_cost - std::log(eigenvalue_bound) + solution.residual;
    solution.converged = solution.residual <= (system_.UsesLu() ? kShiftMargin : kRatioTolerance);
    if (solution.converged || sweep == kMaxSweepCount) break;
    if (!system_.UsesLu()) {
      if (sweep % kStallCheckInterval == 0 &&
          solution.residual > std::exchange(checked_residual, solution.residual) / 2)
        break;
      y.swap(product);
      scale = 1 / (eigenvalue_bound * extrema.max_value * extrema.max_ratio);
      continue;
    }
    const double next_shift = eigenvalue_bound * (1 + kShiftMargin);
    const bool is_stalled =
        solution.residual > previous_residual / 5 && shift > next_shift * (1 + kShiftMargin);
    if (sweep == 0 || (is_stalled && sweep % kSolvesPerShift == 0)) {
      shift = next_shift;
      if (!system_.Prepare(1 / shift)) break;
    }
    if (!system_.Solve(last_valid_y, 0, y)) break;
    y /= y.maxCoeff();
  }
  SubtractLogs(last_valid_y, solution.values);
  return solution;
}

Id DesirabilitySolver::FindNegativeCostCycle(const Vector& values) {
  constexpr int kMaxSweepCount = 200;
  RescaleWeights(values, 0);
  const Id count = stage_.GetStateCount();
  Vector membership = Vector::Ones(count);
  for (int sweep = 0; sweep < kMaxSweepCount; ++sweep) {
    bool is_unchanged = true;
    for (const Id i : Range(count)) {
      const Id state = sweep % 2 == 0 ? i : count - 1 - i;
      if (membership[state] == 0) continue;
      double internal_weight = 0;
      for (const Id entry : transitions_.GetRowEntries(state)) {
        if (membership[transitions_.columns[entry]] != 0) internal_weight += weights_[entry];
      }
      if (internal_weight >= 1 - 1e-15) continue;
      membership[state] = 0;
      is_unchanged = false;
    }
    if (!is_unchanged) continue;
    Index state = 0;
    if (membership.maxCoeff(&state) == 0) return kNone;
    // The set may contain states that only lead to the cycle.
    while (std::exchange(membership[state], 2) == 1) {
      state = transitions_
                  .columns[std::ranges::max(transitions_.GetRowEntries(state), {}, [&](Id entry) {
                    return membership[transitions_.columns[entry]] == 0 ? 0 : weights_[entry];
                  })];
    }
    return state;
  }
  return kNone;
}

Vector ComputeMinimumExitCosts(const StageProblem& stage) {
  const TransitionModel& dynamics = *stage.dynamics;
  std::vector<double> lengths(dynamics.transition_matrix.GetEntryCount());
  ParallelSweep(stage.GetStateCount(), [&](Id begin, Id end) {
    for (const Id state : Range(begin, end)) {
      for (const Id entry : dynamics.transition_matrix.GetRowEntries(state)) {
        lengths[entry] = std::max(0.0, stage.costs[state] + dynamics.costs[entry] -
                                           std::log(dynamics.transition_matrix.weights[entry]));
      }
    }
  });
  const SparseMatrix reverse_graph =
      ComputeTranspose(dynamics.transition_matrix, lengths, stage.GetStateCount());
  Vector values = stage.terminal_costs.array().isNaN().select(kInfinity, stage.terminal_costs);
  Ids terminal_states;
  std::ranges::copy_if(Range(stage.GetStateCount()), std::back_inserter(terminal_states),
                       [&](Id state) { return stage.IsTerminal(state); });
  VisitBestFirst(terminal_states, values, [&](Id state, const auto& decrease_key) {
    for (const Id entry : reverse_graph.GetRowEntries(state)) {
      const Id from = reverse_graph.columns[entry];
      if (!stage.IsTerminal(from)) decrease_key(from, values[state] + reverse_graph.weights[entry]);
    }
    return true;
  });
  return values;
}

}  // namespace klplan::finite
