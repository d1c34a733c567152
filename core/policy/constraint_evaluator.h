#pragma once

#include <vector>

#include "core/policy/problem.h"

namespace klplan {

// The probability that noise ends a run which the mean trajectory does not end, and the terminal
// cost times that probability.
struct ExitRisk {
  // The cost of continuing is `continuation`. Noise is never counted on to end a run cheaply.
  double Apply(double continuation) const {
    return continuation + std::max(0.0, cost - probability * continuation);
  }

  float probability = 0;
  float cost = 0;
};

// Tests steps of the mean dynamics against the task's `forbidden` and `terminal` conditions, under
// a Gaussian error with the problem's `margin_deviations`. Not thread-safe. Allocates nothing after
// construction. The arguments must outlive it.
class ConstraintEvaluator {
 public:
  ConstraintEvaluator(const Problem& problem, const Costs& costs);

  // Treats terminal condition i as holding within `tolerances[i]` of its set, unless that is empty.
  void SetTerminalTolerances(std::vector<BoundedVector> tolerances);

  // Selects the conditions that can matter to a trajectory from `state` that stays in `bounds`, for
  // the calls that follow. Returns whether there is any.
  bool SelectNearbyConditions(const BoundedVector& state, const StateBox& bounds, Interval time);

  struct Violation {
    double probability = 0;  // Of a forbidden state at the step's end; one if it passes through.
    double penalty_factor = 0;
  };
  Violation EvaluateViolation(const BoundedVector& from, const BoundedVector& to,
                              Interval time) const;

  struct Exit {
    double cost = 0;
    double miss_probability = 0;  // That the step's error keeps the state out of the set.
  };
  // The exit at the wrapped `state`, if a condition holds. Otherwise adds to `risk`.
  std::optional<Exit> EvaluateExit(const BoundedVector& state, double discount_factor,
                                   ExitRisk& risk) const;

 private:
  const Problem& problem_;
  const Costs& costs_;
  std::vector<BoundedVector> terminal_tolerances_;
  std::vector<bool> is_adverse_;  // Whether a terminal cost can exceed the cost of continuing.
  BoundedVector deviations_;
  std::vector<const Condition*> nearby_forbidden_;
  std::vector<size_t> nearby_terminals_;
};

}  // namespace klplan
