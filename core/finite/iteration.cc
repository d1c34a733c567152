#include "core/finite/iteration.h"

#include <algorithm>
#include <cmath>

#include "core/finite/block_reduction.h"

namespace klplan {
namespace {

constexpr int kSweepsPerCheck = 6;
constexpr int kMaxCheckCount = 6;
// Without damping, average-cost iteration does not converge on a periodic chain.
constexpr double kAverageDamping = 0.15;
constexpr double kMaxDecayRate = 0.9995;
// Extrapolation can diverge for a discount near 1. This growth of the residual disables it.
constexpr double kDivergenceFactor = 1000;

class ModifiedPolicyIteration {
 public:
  ModifiedPolicyIteration(BellmanOperator& bellman_operator, const IterationOptions& options,
                          Vector& values)
      : bellman_operator_(bellman_operator),
        options_(options),
        values_(values),
        next_(values.size()) {}

  // Returns whether the values are final.
  bool ImprovePolicy() {
    bellman_operator_.ApplyOptimalityOperator(values_, next_);
    AdvanceValues();
    report_.residual = ComputeResidual();
    report_.residuals.push_back(report_.residual);
    if (report_.sweeps == 1) first_residual_ = report_.residual;
    has_diverged_ = has_diverged_ || report_.residual > kDivergenceFactor * first_residual_;
    report_.converged = report_.residual <= options_.tolerance;
    return report_.converged || !std::isfinite(report_.residual);
  }

  // Evaluates the current policy until its residual is small relative to the Bellman residual.
  void EvaluatePolicy() {
    const double evaluation_tolerance = std::max(report_.residual / 20, options_.tolerance / 4);
    for (int check = 0; check < kMaxCheckCount; ++check) {
      previous_change_.swap(change_);
      for (int sweep = 0; sweep < kSweepsPerCheck; ++sweep) {
        bellman_operator_.ApplyPolicyOperator(values_, next_);
        AdvanceValues();
      }
      if (ComputeResidual() <= evaluation_tolerance) return;
    }
    if (!has_diverged_) ExtrapolateValues();
  }

  IterationReport BuildReport() {
    // The exact offset lies within the span of T v - v. It is estimated at the minimum-value state,
    // which converges first.
    Index min_index = 0;
    values_.minCoeff(&min_index);
    const double value_increment = (values_[min_index] - next_[min_index]) / GetStepSize();
    if (IsAverageCost()) {
      report_.gain = value_increment;
      values_.array() -= values_.minCoeff();
    } else if (!options_.can_exit) {
      values_.array() += value_increment * options_.discount / (1 - options_.discount);
    }
    return report_;
  }

 private:
  bool IsAverageCost() const { return options_.discount == 1 && !options_.can_exit; }
  double GetStepSize() const { return IsAverageCost() ? 1 - kAverageDamping : 1; }

  void AdvanceValues() {
    if (IsAverageCost()) next_ += kAverageDamping * (values_ - next_);
    if (std::isfinite(options_.value_upper_bound))
      next_ = next_.cwiseMin(options_.value_upper_bound);
    values_.swap(next_);
    ++report_.sweeps;
  }

  // The residual of the last sweep.
  double ComputeResidual() {
    change_.resize(values_.size());
    const auto block_statistics = ReduceBlocks<3>(values_.size(), [&](Index begin, Index length) {
      const auto block_change = change_.segment(begin, length) =
          values_.segment(begin, length) - next_.segment(begin, length);
      return Eigen::Array3d(block_change.minCoeff(), block_change.maxCoeff(), block_change.sum());
    });
    const double min_change = block_statistics.row(0).minCoeff() / GetStepSize();
    const double max_change = block_statistics.row(1).maxCoeff() / GetStepSize();
    if (!std::isfinite(block_statistics.row(2).sum()))
      return std::numeric_limits<double>::infinity();
    return options_.can_exit ? std::max(max_change, -min_change) : (max_change - min_change) / 2;
  }

  // If one slow mode dominates, successive changes form a geometric series. Adds its remainder.
  void ExtrapolateValues() {
    if (!options_.can_exit) {
      change_.array() -= change_.mean();
      previous_change_.array() -= previous_change_.mean();
    }
    const double inner_product = change_.dot(previous_change_);
    if (!(inner_product > 0.9999 * change_.norm() * previous_change_.norm())) return;
    const double decay =
        std::pow(inner_product / previous_change_.squaredNorm(), 1.0 / kSweepsPerCheck);
    const double ratio = std::min(decay, options_.discount < 1 ? options_.discount : kMaxDecayRate);
    values_ = (values_ + ratio / (1 - ratio) * change_).cwiseMin(options_.value_upper_bound);
  }

  BellmanOperator& bellman_operator_;
  const IterationOptions& options_;
  Vector& values_;
  Vector next_;
  Vector change_;
  Vector previous_change_;
  double first_residual_ = 0;
  bool has_diverged_ = false;
  IterationReport report_;
};

}  // namespace

absl::StatusOr<IterationReport> Iterate(BellmanOperator& bellman_operator,
                                        const IterationOptions& options, Vector& values,
                                        const Progress& progress) {
  ModifiedPolicyIteration iteration(bellman_operator, options, values);
  for (int improvement_count = 1;
       !iteration.ImprovePolicy() && improvement_count < options.max_improvements;
       ++improvement_count) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    iteration.EvaluatePolicy();
  }
  return iteration.BuildReport();
}

}  // namespace klplan
