// The transitions of a lattice problem, computed once.
#pragma once

#include <vector>

#include "core/base/progress.h"
#include "core/policy/constraint_evaluator.h"
#include "core/simulation/prepared_problem.h"
#include "core/solvers/lattice/ghost_points.h"

namespace klplan {

// The outcome of holding each grid action at each lattice point, at point * action count + action.
struct TransitionTable {
  // What is far from smooth in the action, and so is kept apart from the cost. Interpolating it
  // with the cost's parabolas would undershoot, and create negative costs.
  struct Penalties {
    float uncertainty_score = 0;
    float violation_penalty = 0;
    ExitRisk exit_risk;
  };

  // Returns an error, naming the point, for a cost or a prediction that is not finite.
  static absl::StatusOr<TransitionTable> Create(const PreparedProblem& prepared,
                                                const Lattice& lattice, int hold_steps,
                                                int first_step, const Progress& progress);

  Eigen::MatrixXf cell_displacements;  // A column for each entry.
  Vector costs;
  std::vector<uint8_t> exits;
  std::vector<Penalties> penalties{};    // Empty if the problem has none.
  std::vector<uint8_t> has_penalties{};  // By point.
  GhostPoints ghost_points{};
  bool has_exit_risk = false;
  double uncertainty_weight = 0;  // For one transition.
  // Of a transition that does not exit.
  double min_cost = -std::numeric_limits<double>::infinity();
  // By action: whether a parabola through three levels misrepresents the cost.
  std::array<bool, kMaxActions> needs_linear_cost{};
};

// For each terminal condition: nothing if its set contains a whole cell, or else half a cell. The
// lattice cannot find a smaller set, so it plans to the set enlarged by that much.
std::vector<BoundedVector> ComputeTerminalTolerances(const Problem& problem,
                                                     const Lattice& lattice);

}  // namespace klplan
