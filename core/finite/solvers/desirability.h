// The linear equations of a chain, in z = exp(-v).
//
// z itself underflows, so each is solved for y = z / z0, where z0 = exp(-v) is the estimate so far.
#pragma once

#include <optional>

#include "core/finite/solvers/solution.h"

namespace klplan::finite {

class DesirabilitySolver {
 public:
  // The stage and the context's progress must outlive this object.
  DesirabilitySolver(const StageProblem& stage, const SolveContext& context);

  // Solves z = exp(-q) P z with z fixed at terminal states. Converges if `solution.values` is
  // within about 600 of the solution, and otherwise leaves it unchanged.
  void SolveFirstExit(Solution& solution);

  // Solves exp(-gain) z = exp(-q) P z from z = 1, unless convergence stalls. Convergence proves
  // that the gain is independent of the initial state.
  Solution SolveAverage();

  // Returns a state of a set on which exp(-q) P z >= z, which proves a negative-cost cycle, or
  // kNone.
  Id FindNegativeCostCycle(const Vector& values);

 private:
  // Sets the weights to exp(gain - q) P z0' / z0.
  void RescaleWeights(const Vector& values, double gain);

  struct Extrema {
    double min_ratio;
    double max_ratio;
    double min_value;
    double max_value;
  };
  // Writes scale W y to `product`, with 1 at terminal states. Returns the extrema of product / y
  // and y.
  Extrema ApplyOperator(const Vector& y, double scale, Vector& product) const;

  const StageProblem& stage_;
  const Progress& progress_;
  const SparseMatrix& transitions_;
  Vector weights_;  // By entry.
  LinearSystem system_;
};

// Returns the cost of each state's most probable exit path, which must exist. These values satisfy
// v >= T v, and are near the solution when costs are high.
Vector ComputeMinimumExitCosts(const StageProblem& stage);

}  // namespace klplan::finite
