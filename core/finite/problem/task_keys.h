// Validates a task's keys against its model and method, without data.
#pragma once

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"
#include "klplan/v1/task.pb.h"

namespace klplan::finite {

// Checks a finite model's task. On a continuous model, it checks `compose`, and rejects the keys of
// finite models.
absl::Status CheckTask(const v1::ModelSpec& model, const v1::TaskSpec& task);

}  // namespace klplan::finite
