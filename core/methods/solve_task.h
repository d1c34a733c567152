// Solves a task on a fitted model.
#pragma once

#include "core/methods/warm_start.h"

namespace klplan {

// Rejects, without a fit, a task that is malformed, or that its method cannot solve in
// `max_memory_bytes`.
absl::Status CheckSolvable(const Spaces& spaces, const v1::TaskSpec& task, double max_memory_bytes);

// Solves by the task's `method`, by default on lattices. For `inverse`, see SolveInverseControl.
// Uses `warm_start` if SolveWithWarmStart accepts it.
absl::StatusOr<SolveResult> SolveTask(const v1::ModelSpec& model, const v1::TaskSpec& task,
                                      const FittedModel& fitted_model, double max_memory_bytes,
                                      const Progress& progress,
                                      const WarmStart* warm_start = nullptr);

}  // namespace klplan
