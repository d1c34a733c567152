// Active learning: the states at which more data would improve a task's policy most.
#pragma once

#include "core/solvers/lattice/lattice_solver.h"

namespace klplan {

// Solves on a coarse lattice with and without the uncertainty penalty, so that paths through
// unexplored regions are included. A visited state's sensitivity is the change in cost-to-go caused
// by the model's posterior error. Returns the neighbourhoods with the largest sums.
absl::StatusOr<v1::SuggestResponse> SuggestExperiments(const v1::ModelSpec& model,
                                                       v1::TaskSpec task,
                                                       const FittedModel& fitted_model, int count,
                                                       double max_memory_bytes,
                                                       const Progress& progress);

}  // namespace klplan
