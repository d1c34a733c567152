// Runs CPU-intensive work at a lower priority than queries.
#pragma once

#include <functional>

#include "core/base/progress.h"

namespace klplan {

// Parallel loops inherit the priority of the thread that starts them, so every thread that fits or
// solves must call this first.
void LowerCurrentThreadPriority();

// Converts std::bad_alloc and other exceptions from `work` to a status.
absl::Status RunCatchingExceptions(const std::function<absl::Status()>& work);

// Runs `work` on a low-priority thread and waits for it. Cancels it once `should_cancel` is true.
absl::Status RunInBackground(const std::function<absl::Status(const Progress&)>& work,
                             const std::function<bool()>& should_cancel);

}  // namespace klplan
