#include "core/solvers/lattice/refinement_schedule.h"

#include <algorithm>

#include "core/base/statistics.h"
#include "core/solvers/lattice/lattice_backup.h"

namespace klplan {
namespace {

constexpr double kMebibyte = 1024.0 * 1024.0;
constexpr double kMaxTransitionCount =
    4e6;  // Bounds the time of a solve that the user has not sized.
constexpr double kMaxStagedValueCount = 1.2e7;  // The same for the values of a finite horizon.
constexpr double kMaxStoredValueCount = 1e8;    // Keeps a policy within one record of the store.
constexpr int kMaxCellCount = 2048;
constexpr double kMaxRefinementRatio = 1.35;  // How much one refinement can favour an axis.
constexpr double kCellsPerHold = 3;
constexpr double kMaxNoiseCellsPerHold = 2;

int GetInitialCellCount(int dimensions) { return dimensions <= 2 ? 32 : dimensions == 3 ? 16 : 12; }

double CountPoints(const std::vector<int>& cell_counts) {
  double points = 1;
  for (const int along : cell_counts) points *= along + 1.0;
  return points;
}

// The mean size of the second difference along each axis, at the states that the rollouts visited.
// The penalty of a forbidden region is a jump that no refinement resolves, so it is left out.
Vector MeasureRoughness(const PreparedProblem& prepared, const LatticeValueFunction& value_function,
                        const RolloutResults& results) {
  const Lattice& lattice = value_function.lattice();
  const double max_difference = prepared.problem->task.spec.forbidden().empty()
                                    ? std::numeric_limits<double>::infinity()
                                    : prepared.scales.traversal_cost / 2;
  Vector roughness = Vector::Zero(lattice.dimensions());
  Vector differences(lattice.dimensions());
  for (const RolloutResult& result : results) {
    for (const BoundedVector& state : result.states) {
      const double middle = value_function.Evaluate(state);
      for (int i = 0; i < lattice.dimensions(); ++i) {
        const BoundedVector cell = BoundedVector::Unit(state.size(), i) / lattice.cells_per_unit(i);
        differences[i] = std::abs(value_function.Evaluate(state + cell) +
                                  value_function.Evaluate(state - cell) - 2 * middle);
      }
      if (differences.maxCoeff() <= max_difference) roughness += differences;
    }
  }
  return roughness;
}

}  // namespace

absl::StatusOr<LatticeRefinementSchedule> LatticeRefinementSchedule::Create(
    const Spaces& spaces, const v1::SolverOptions& options, int action_count,
    double max_memory_bytes) {
  LatticeRefinementSchedule schedule;
  schedule.dimensions_ = spaces.state.size();
  for (const uint32_t along : options.cells()) {
    schedule.requested_cell_counts_.push_back(
        static_cast<int>(std::min<double>(along, kMaxStoredValueCount)));
  }
  schedule.action_count_ = action_count;
  schedule.max_memory_bytes_ = options.max_memory_mb() > 0
                                   ? std::min(max_memory_bytes, options.max_memory_mb() * kMebibyte)
                                   : max_memory_bytes;
  KLPLAN_CHECK(schedule.CheckMemoryLimit(
      schedule.IsFixed() ? schedule.requested_cell_counts_ : schedule.GetInitialResolution(), 1));
  return schedule;
}

absl::Status LatticeRefinementSchedule::CheckMemoryLimit(const std::vector<int>& cell_counts,
                                                         int stage_count) const {
  const double points = CountPoints(cell_counts);
  const double bytes = points * EstimateBytesPerPoint(dimensions_, action_count_, stage_count);
  if (bytes <= max_memory_bytes_ && points * stage_count <= kMaxStoredValueCount &&
      dimensions_ <= kMaxLatticeDimensions) {
    return absl::OkStatus();
  }
  return MakeError(
      absl::StatusCode::kResourceExhausted,
      "The problem is too big: a lattice of {:.3g} points over {} states needs about {:.0f} "
      "MiB of memory, and the limit is {:.0f} MiB. Use fewer states (at most {}), fewer "
      "solver.cells or a shorter horizon (at most {:.0e} values in all), or raise the "
      "server's --solve-memory-mb.",
      points, dimensions_, std::ceil(bytes / kMebibyte), max_memory_bytes_ / kMebibyte,
      kMaxLatticeDimensions, kMaxStoredValueCount);
}

bool LatticeRefinementSchedule::IsWithinWorkLimit(const std::vector<int>& cell_counts,
                                                  int stage_count) const {
  return IsFixed() || (CheckMemoryLimit(cell_counts, stage_count).ok() &&
                       CountPoints(cell_counts) * stage_count <= kMaxStagedValueCount);
}

std::vector<int> LatticeRefinementSchedule::GetInitialResolution() const {
  std::vector<int> cell_counts(dimensions_, GetInitialCellCount(dimensions_));
  for (size_t i = 0; i < requested_cell_counts_.size(); ++i)
    cell_counts[i] = std::min(cell_counts[i], requested_cell_counts_[i]);
  return cell_counts;
}

std::optional<std::vector<int>> LatticeRefinementSchedule::GetNextResolution(
    const PreparedProblem& prepared, const LatticeValueFunction& value_function,
    const RolloutResults& results) const {
  std::vector<int> cell_counts = value_function.lattice().cells();
  if (IsFixed()) {
    if (cell_counts == requested_cell_counts_) return std::nullopt;
    for (size_t i = 0; i < cell_counts.size(); ++i)
      cell_counts[i] = std::min(2 * cell_counts[i], requested_cell_counts_[i]);
    return cell_counts;
  }
  const double max_point_count =
      std::min(kMaxTransitionCount / action_count_,
               max_memory_bytes_ / EstimateBytesPerPoint(dimensions_, action_count_, 1));
  const double max_growth = max_point_count / CountPoints(cell_counts);
  if (max_growth < 1.7 || std::ranges::max(cell_counts) >= kMaxCellCount) return std::nullopt;
  const double default_growth = dimensions_ == 1 ? 2 : 4;
  const double growth =
      std::pow(max_growth < 1.7 * default_growth ? max_growth : default_growth, 1.0 / dimensions_);

  // Interpolation error goes with the second difference, and so with 1 / cells^2.
  const Vector roughness = MeasureRoughness(prepared, value_function, results);
  Eigen::ArrayXd log_ratios = Eigen::ArrayXd::Zero(dimensions_);
  if (roughness.allFinite() && roughness.maxCoeff() > 0) {
    log_ratios = (roughness / roughness.maxCoeff()).array().max(1e-2).log() / 2;
  }
  log_ratios -= log_ratios.mean();
  const double max_log_ratio = std::log(kMaxRefinementRatio);
  log_ratios *= max_log_ratio / std::max(log_ratios.abs().maxCoeff(), max_log_ratio);
  for (int i = 0; i < dimensions_; ++i) {
    // An even count puts a point at the centre of the range, where goals tend to be.
    cell_counts[i] =
        2 * static_cast<int>(((cell_counts[i] + 1) * growth * std::exp(log_ratios[i]) - 0.5) / 2);
  }
  while (CountPoints(cell_counts) > max_point_count) *std::ranges::max_element(cell_counts) -= 2;
  return cell_counts;
}

int ChooseHoldSteps(const PreparedProblem& prepared, const std::vector<int>& cell_counts) {
  const ProblemScales& scales = prepared.scales;
  const Problem& problem = *prepared.problem;
  const Vector per_width =
      Eigen::Map<const Eigen::VectorXi>(cell_counts.data(), std::ssize(cell_counts)).cast<double>();
  const Vector crossed = (per_width.asDiagonal() * scales.speeds).colwise().maxCoeff();
  double steps = kCellsPerHold / ComputeQuantile(crossed, 0.5);
  if (problem.task.can_exit()) {
    const Vector per_unit = per_width.cwiseQuotient(problem.domain.GetWidths());
    steps = std::min(
        steps, kMaxNoiseCellsPerHold * kMaxNoiseCellsPerHold /
                   problem.dynamics.noise.diagonal().cwiseProduct(per_unit.cwiseAbs2()).maxCoeff());
  }
  return static_cast<int>(
      std::clamp(std::round(steps), 1.0, std::ceil(scales.traversal_steps / 8)));
}

}  // namespace klplan
