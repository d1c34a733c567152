// From a finite model and a task to a policy.
#pragma once

#include <optional>

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// The role of the uploads that a task learns from, beside the dynamics.
std::optional<v1::UploadRole> GetSampleRole(const v1::TaskSpec& task);

// Solves by the task's method. `task` must have passed CheckTask, and `samples` are the rows of
// GetSampleRole(task). `dynamics` may be null only for Z-learning.
absl::StatusOr<SolveResult> SolveTask(const Model* dynamics, Rows samples, const v1::TaskSpec& task,
                                      const SolveContext& context);

// Makes the policy of a task that has `compose` or `basis`, from the policies that it names.
absl::StatusOr<SolveResult> SolveDerivedTask(const std::vector<const Policy*>& components,
                                             const v1::TaskSpec& task);

}  // namespace klplan::finite
