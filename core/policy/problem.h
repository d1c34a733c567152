#pragma once

#include "core/embedding/dynamics.h"
#include "core/policy/action_grid.h"
#include "core/space/lattice.h"
#include "core/task/task.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Weights of the penalties that the solver adds to the user's cost.
struct PenaltyWeights {
  double time = 0;         // Per second, so that delaying an exit is never free.
  double uncertainty = 0;  // Per second, times the squared uncertainty score.
  double forbidden = 0;    // Per second inside a forbidden region.
  double outside = 0;      // For each width of a range by which a step leaves it.
};

// The model's uncertainty score, at most 1, on a coarse lattice. Zero or less is certain; negative
// values keep interpolation from extending an uncertain region into a certain one.
struct UncertaintyTable {
  static constexpr double kOutOfDistributionThreshold = 0.1;  // Above it: kOutsideData.

  Lattice lattice;
  Matrix values;  // A column for each grid point. Empty if no state is uncertain.
};

// A task on a learned model: all that planning and queries share.
struct Problem {
  // Shifts each angle of which `domain` covers an arc by whole turns, to the nearest to that arc.
  BoundedVector MapToDomain(BoundedVector state) const {
    for (int i = 0; i < domain.size(); ++i) {
      const StateAxis& axis = spaces.state.axes[i];
      if (!axis.periodic || domain.axes[i].periodic) continue;
      const double center = domain.axes[i].min + domain.axes[i].width() / 2;
      state[i] = center + axis.ComputeDifference(center, state[i]);
    }
    return state;
  }

  v1::ModelSpec model;  // With every range filled in.
  Spaces spaces;
  Task task;
  Dynamics dynamics;
  Matrix kl_precision;  // inverse(Sigma0). Empty without a KL cost.
  ActionGrid actions;
  UncertaintyTable uncertainty;
  PenaltyWeights penalty_weights;
  StateSpace domain;  // The part of the ranges that the value function covers.
  // The standard deviation of one step's error, which sets the margin to constraints. May be empty.
  BoundedVector margin_deviations;
  double value_lower_bound = -std::numeric_limits<double>::infinity();
};

}  // namespace klplan
