#pragma once

#include "core/finite/solvers/stage.h"
#include "core/finite/sparse/linear_system.h"

namespace klplan::finite {

struct Solution {
  Vector values;
  Ids actions;          // An MDP's, by state. kNone at terminal states or the value is infinite.
  double gain = 0;      // The average cost of a step.
  double residual = 0;  // The maximum |T v - v - gain|.
  int sweeps = 0;       // Backups and linear solves.
  bool converged = false;
  // Under first exit, a state on a negative-cost cycle. Under average cost, two states whose gains
  // differ.
  Id witness_state = kNone;
  Id second_witness_state = kNone;
};

}  // namespace klplan::finite
