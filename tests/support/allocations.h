#pragma once

#include <cstdint>

namespace klplan::testing {

// Calls to malloc, which `new` and Eigen both go through.
int64_t GetThreadAllocationCount();

}  // namespace klplan::testing
