// Integrates the learned mean dynamics and the task's cost.
#pragma once

#include "core/policy/constraint_evaluator.h"

namespace klplan {

// The predicted increment and uncertainty of one step under one action.
struct StepPrediction {
  BoundedVector action;
  BoundedVector increment;
  double uncertainty = 0;
};

// The step predictions for every action grid point.
class ActionGridPredictions {
 public:
  explicit ActionGridPredictions(const Problem& problem);

  // Between grid points, each axis adds its own linear change.
  StepPrediction Interpolate(const InterpolatedAction& choice) const;
  double GetMinUncertainty() const { return uncertainties_.minCoeff(); }

 private:
  friend class StepEvaluator;
  const ActionGrid& grid_;
  Matrix increments_;
  Vector uncertainties_;
};

// The mean result of applying a constant action.
struct StepResult {
  // Given the discounted cost-to-go from `end`.
  double ComputeValue(double continuation) const {
    return cost + penalty + exit_risk.Apply(continuation);
  }

  BoundedVector end;   // Neither wrapped nor clamped.
  double cost = 0;     // The user's, with any terminal cost, discounted to the start.
  double penalty = 0;  // The solver's penalties, discounted likewise.
  bool exits = false;
  double discounted_seconds = 0;
  double violation_penalty = 0;  // The part of `penalty` that is due to `forbidden`.
  bool is_violation_likely = false;
  ExitRisk exit_risk{};
};

// The penalty per second for an uncertainty score.
inline double ComputeUncertaintyPenalty(double weight, double score) {
  return score > 0 ? weight * score * score : 0;
}

// Not thread-safe; its calls allocate nothing. The problem must outlive it.
class StepEvaluator {
 public:
  explicit StepEvaluator(const Problem& problem) : StepEvaluator(problem, problem.dynamics) {}
  // With another mean increment than the problem's own.
  StepEvaluator(const Problem& problem, const KernelMap& dynamics);
  StepEvaluator(const StepEvaluator&) = delete;
  StepEvaluator& operator=(const StepEvaluator&) = delete;

  void PredictGridActions(const BoundedVector& state, ActionGridPredictions& grid_predictions);
  // `first_step` counts from the start of a finite horizon.
  StepResult IntegrateConstantAction(const BoundedVector& state, const StepPrediction& prediction,
                                     int steps, int first_step = 0) {
    return Integrate(state, prediction, steps, first_step, has_conditions_);
  }
  // One step that ignores `terminal` and `forbidden`, for a caller that adds the noise first.
  StepResult StepUnconditionally(const BoundedVector& state, const StepPrediction& prediction,
                                 int step) {
    return Integrate(state, prediction, 1, step, false);
  }

  // The cost per second, with the KL control cost but none of the solver's penalties.
  double EvaluateRunningCost(const BoundedVector& state, const BoundedVector& action);

  Predictor& predictor() { return predictor_; }
  Costs& costs() { return costs_; }
  ConstraintEvaluator& constraints() { return constraints_; }

 private:
  StepResult Integrate(const BoundedVector& state, const StepPrediction& prediction, int steps,
                       int first_step, bool tests_conditions);

  const Problem& problem_;
  const bool has_conditions_;
  Predictor predictor_;
  Costs costs_;
  ConstraintEvaluator constraints_;
};

}  // namespace klplan
