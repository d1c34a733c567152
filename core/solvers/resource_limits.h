#pragma once

#include <absl/time/time.h>

namespace klplan {

struct ResourceLimits {
  double max_memory_bytes = 0;
  absl::Time deadline = absl::InfiniteFuture();  // After it, no further refinement is begun.
};

}  // namespace klplan
