#include "core/solvers/lattice/lattice_backup.h"

#include <span>

#include "core/base/parallel.h"
#include "core/policy/lattice_value_function.h"
#include "core/policy/step_evaluator.h"

namespace klplan {
namespace {

struct TransitionCost {
  double cost = std::numeric_limits<double>::infinity();
  ExitRisk exit_risk{};
};

void AddPenalties(const TransitionTable& table, const TransitionTable::Penalties& penalties,
                  TransitionCost& result) {
  result.cost += penalties.violation_penalty +
                 ComputeUncertaintyPenalty(table.uncertainty_weight, penalties.uncertainty_score);
  result.exit_risk = penalties.exit_risk;
}

// Linear in the uncertainty score. The other terms take the greatest of the nearest grid action's
// value and the linear interpolants along each axis, so they are never negative.
[[gnu::noinline]] void AddInterpolatedPenalties(const TransitionTable& table,
                                                const ActionGrid& actions, Index first_entry,
                                                const InterpolatedAction& choice,
                                                TransitionCost& result) {
  const TransitionTable::Penalties* entries = &table.penalties[first_entry];
  const TransitionTable::Penalties& nearest = entries[choice.grid_index];
  TransitionTable::Penalties penalties = nearest;
  actions.ForEachSegment(choice, [&](const ActionGrid::Segment& to) {
    const TransitionTable::Penalties& other = entries[to.neighbour];
    const auto weight = static_cast<float>(to.interpolation_weight);
    const auto blend = [&](float first, float second) { return first + weight * (second - first); };
    penalties.uncertainty_score += weight * (other.uncertainty_score - nearest.uncertainty_score);
    penalties.violation_penalty = std::max(
        penalties.violation_penalty, blend(nearest.violation_penalty, other.violation_penalty));
    const ExitRisk risk{blend(nearest.exit_risk.probability, other.exit_risk.probability),
                        blend(nearest.exit_risk.cost, other.exit_risk.cost)};
    if (risk.probability > penalties.exit_risk.probability) penalties.exit_risk = risk;
  });
  AddPenalties(table, penalties, result);
}

template <int D>
class LatticeBackup final : public BellmanOperator {
 public:
  LatticeBackup(const Lattice& lattice, const ActionGrid& actions, const TransitionTable& table,
                NoiseExpectationOperator& expectation, const BackupOptions& options)
      : lattice_(lattice),
        actions_(actions),
        table_(table),
        expectation_(expectation),
        options_(options),
        second_differences_(lattice),
        chosen_(lattice.size()),
        chosen_risks_(table.has_exit_risk ? lattice.size() : 0) {}

  void ApplyOptimalityOperator(const Vector& values, Vector& next) override {
    const Vector& expected = expectation_.Apply(values);
    if (improvement_count_++ < options_.curvature_update_count) {
      ParallelFor(lattice_.size(), 2048, [&](Index begin, Index end) {
        second_differences_.Update(lattice_, expected, begin, end);
      });
    }
    ParallelFor(lattice_.size(), 256,
                [&](Index begin, Index end) { ImproveRange(begin, end, expected.data(), next); });
    table_.ghost_points.Fill(next);
  }

  void ApplyPolicyOperator(const Vector& values, Vector& next) override {
    const double* expected = expectation_.Apply(values).data();
    ParallelSweep(lattice_.size(),
                  [&](Index begin, Index end) { FollowRange(begin, end, expected, next); });
    table_.ghost_points.Fill(next);
  }

 private:
  static constexpr int32_t kExit = -1;

  struct Stencil {
    Cell<D> cell{.corner = kExit};
    float correction = 0;
    double cost = std::numeric_limits<double>::infinity();
  };

  [[gnu::flatten]] void ImproveRange(Index begin, Index end, const double* expected, Vector& next) {
    lattice_.ForEach(begin, end, [&](Index point, const Lattice::Indices& indices) {
      next[point] = ImprovePoint(point, indices, expected);
    });
  }

  [[gnu::flatten]] void FollowRange(Index begin, Index end, const double* expected,
                                    Vector& next) const {
    for (Index point = begin; point < end; ++point)
      next[point] = Evaluate(chosen_[point], {}, expected);
    // Few points have a risk, and the loop above is most of a solve's time.
    for (Index point = begin; point < end && !chosen_risks_.empty(); ++point) {
      if (chosen_risks_[point].probability > 0)
        next[point] = Evaluate(chosen_[point], chosen_risks_[point], expected);
    }
  }

  ExitRisk GetChosenRisk(Index point) const {
    return chosen_risks_.empty() ? ExitRisk() : chosen_risks_[point];
  }

  double Evaluate(const Stencil& stencil, ExitRisk risk, const double* expected) const {
    if (stencil.cell.corner == kExit) return stencil.cost;
    // Clamps the corrected value to the minimum over the cell's corners. Otherwise the correction
    // could lower the value at each iteration and create a spurious minimum.
    const auto [value, min_corner] = lattice_.Interpolate(expected, stencil.cell);
    const double continuation =
        options_.discount * std::max(value - stencil.correction, min_corner);
    return stencil.cost + (risk.probability == 0 ? continuation : risk.Apply(continuation));
  }

  Stencil MakeStencil(const std::array<double, D>& position, double cost) const {
    double outside = 0;
    const Cell<D> cell = lattice_.Locate<D>(position, outside);
    return {cell, second_differences_.ComputeInterpolationCorrection(lattice_, cell),
            cost + options_.discount * options_.out_of_range_penalty * outside};
  }

  // Between grid actions the displacement is linear, and the cost is a limited quadratic. The
  // result is infinite where a neighbour differs in whether it exits. It is not inlined, since the
  // search calls it from a dozen places.
  [[gnu::noinline, gnu::flatten]] Stencil Interpolate(Index point,
                                                      const std::array<double, D>& origin,
                                                      const InterpolatedAction& choice,
                                                      ExitRisk& risk) const {
    const Index first_entry = point * actions_.size();
    const double* costs = &table_.costs[first_entry];
    const uint8_t* exits = &table_.exits[first_entry];
    const float* displacements = &table_.cell_displacements(0, first_entry);
    const int nearest = choice.grid_index;
    std::array<double, D> position = origin;
    for (int i = 0; i < D; ++i) position[i] += displacements[nearest * D + i];
    double cost = costs[nearest];
    double min_neighbour_cost = cost;
    std::array<ActionGrid::Segment, kMaxActions> segments;
    int segment_count = 0;
    actions_.ForEachSegment(choice, [&](const ActionGrid::Segment& to) {
      for (int i = 0; i < D; ++i) {
        position[i] += to.interpolation_weight *
                       (displacements[to.neighbour * D + i] - displacements[nearest * D + i]);
      }
      const auto get_second_difference = [&](int middle) {
        return costs[middle - to.stride] - 2 * costs[middle] + costs[middle + to.stride];
      };
      double curvature = get_second_difference(to.first + to.stride);
      if (to.has_four_points) {
        curvature =
            LimitSecondDifference(curvature, get_second_difference(to.first + 2 * to.stride));
      } else if (table_.needs_linear_cost[to.axis] ||
                 exits[to.first] != exits[to.first + 2 * to.stride]) {
        curvature = 0;
      }
      cost += to.interpolation_weight * (costs[to.neighbour] - costs[nearest] -
                                         (1 - to.interpolation_weight) * curvature / 2);
      min_neighbour_cost = std::min(min_neighbour_cost, costs[to.neighbour]);
      bool has_same_exit = exits[to.neighbour] == exits[nearest];
      for (const ActionGrid::Segment& other : std::span(segments).first(segment_count)) {
        const int both = to.neighbour + other.neighbour - nearest;
        cost += to.interpolation_weight * other.interpolation_weight *
                (costs[both] - costs[to.neighbour] - costs[other.neighbour] + costs[nearest]);
        has_same_exit = has_same_exit && exits[both] == exits[nearest];
      }
      segments[segment_count++] = to;
      if (!has_same_exit) cost = std::numeric_limits<double>::infinity();
    });
    if (exits[nearest] != 0) return {.cost = std::max(cost, min_neighbour_cost)};
    TransitionCost result{std::max(cost, table_.min_cost)};
    if (HasPenalties(point))
      AddInterpolatedPenalties(table_, actions_, first_entry, choice, result);
    risk = result.exit_risk;
    return MakeStencil(position, result.cost);
  }

  bool HasPenalties(Index point) const {
    return !table_.has_penalties.empty() && table_.has_penalties[point] != 0;
  }

  // The action that was chosen before stays unless it is beaten, so values never rise by chance.
  double ImprovePoint(Index point, const Lattice::Indices& indices, const double* expected) {
    Stencil& chosen = chosen_[point];
    if (chosen.cell.corner != kExit)
      chosen.correction = second_differences_.ComputeInterpolationCorrection(lattice_, chosen.cell);
    std::array<double, D> origin{};
    for (int i = 0; i < D; ++i) origin[i] = lattice_.WrapAndClamp(i, indices[i]);
    const Index first_entry = point * actions_.size();
    const bool has_penalties = HasPenalties(point);
    const InterpolatedAction best = actions_.Minimize(
        actions_.continuous_count(),
        [&](int action) {
          const Index entry = first_entry + action;
          TransitionCost transition{table_.costs[entry]};
          if (table_.exits[entry] != 0) return transition.cost;
          if (has_penalties) AddPenalties(table_, table_.penalties[entry], transition);
          std::array<double, D> position = origin;
          for (int i = 0; i < D; ++i)
            position[i] += table_.cell_displacements.data()[entry * D + i];
          return Evaluate(MakeStencil(position, transition.cost), transition.exit_risk, expected);
        },
        [&](const InterpolatedAction& choice) {
          ExitRisk risk;
          const Stencil stencil = Interpolate(point, origin, choice, risk);
          return Evaluate(stencil, risk, expected);
        });
    const double kept = Evaluate(chosen, GetChosenRisk(point), expected);
    if (!(best.value < kept)) return kept;
    ExitRisk risk;
    chosen = Interpolate(point, origin, best, risk);
    if (!chosen_risks_.empty()) chosen_risks_[point] = risk;
    return best.value;
  }

  const Lattice& lattice_;
  const ActionGrid& actions_;
  const TransitionTable& table_;
  NoiseExpectationOperator& expectation_;
  const BackupOptions options_;
  SecondDifferences second_differences_;
  std::vector<Stencil> chosen_;
  std::vector<ExitRisk> chosen_risks_;  // Empty if the table has none.
  int improvement_count_ = 0;
};

}  // namespace

std::unique_ptr<BellmanOperator> MakeLatticeBackup(const Lattice& lattice,
                                                   const ActionGrid& actions,
                                                   const TransitionTable& table,
                                                   NoiseExpectationOperator& expectation,
                                                   const BackupOptions& options) {
  return DispatchOnDimensions(lattice.dimensions(),
                              [&](auto dimensions) -> std::unique_ptr<BellmanOperator> {
                                return std::make_unique<LatticeBackup<decltype(dimensions)::value>>(
                                    lattice, actions, table, expectation, options);
                              });
}

double EstimateBytesPerPoint(int dimensions, int action_count, int stage_count) {
  const double transition = 4.0 * dimensions + 9 + sizeof(TransitionTable::Penalties);
  const double stencil = 4.0 * dimensions + 16 + sizeof(ExitRisk);
  const double second_differences = 4.0 * SecondDifferences::GetLaneCount(dimensions);
  const double noise_stencils = 12.0 * dimensions * (dimensions + 1) / 2;
  const double vectors = 7 * 8.0;
  // A stage's values are copied twice on the way to the store.
  const double stage = second_differences + 3 * 8.0;
  return action_count * transition + stencil + second_differences + noise_stencils + vectors +
         stage_count * stage;
}

}  // namespace klplan
