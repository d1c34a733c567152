// A continuous problem as a finite one.
#pragma once

#include <memory>

#include "core/finite/iteration.h"
#include "core/solvers/lattice/noise_expectation.h"
#include "core/solvers/lattice/transition_table.h"

namespace klplan {

struct BackupOptions {
  double discount = 1;              // For one transition.
  double out_of_range_penalty = 0;  // For each width of the domain.
  // The improvements during which interpolation follows the values' curvature. After them the
  // correction is fixed, which leaves an ordinary monotone problem that must converge.
  int curvature_update_count = 0;
};

// The backup v(x) = min over u of cost(x, u) + discount * E v(x + increment(x, u) + noise).
//
// With a KL cost this is the thesis's equation 5.9 in its dual form: -log E exp(-v) is the least
// KL + E v over tilted laws, and tilting a Gaussian step shifts its mean, as an action does. No
// exponential is formed, so the backup holds at any scale of cost, and it respects action limits.
//
// No interpolated cost is below `table.min_cost` and no interpolated value is below its cell's
// corners, so the values keep the lower bound that the costs imply.
// The arguments must outlive the result.
std::unique_ptr<BellmanOperator> MakeLatticeBackup(const Lattice& lattice,
                                                   const ActionGrid& actions,
                                                   const TransitionTable& table,
                                                   NoiseExpectationOperator& expectation,
                                                   const BackupOptions& options);

// The memory that solving on such a lattice takes, and keeping `stage_count` sets of values.
double EstimateBytesPerPoint(int dimensions, int action_count, int stage_count);

}  // namespace klplan
