#include "tests/support/allocations.h"

#include <cstddef>

namespace {
thread_local int64_t allocations = 0;
}  // namespace

// NOLINTBEGIN: these names are the C library's.
#ifdef KLPLAN_SANITIZE
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
extern "C" void* __libc_malloc(size_t size);

extern "C" void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
#endif
// NOLINTEND

int64_t klplan::testing::GetThreadAllocationCount() { return allocations; }
