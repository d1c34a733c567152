#pragma once

#include <absl/status/status.h>

namespace klplan {

// Leaves threading to the project's own loops, and checks a small product, because some OpenBLAS
// builds miscompute on processors newer than they are. Call once, before any fit.
absl::Status PrepareBlas();

}  // namespace klplan
