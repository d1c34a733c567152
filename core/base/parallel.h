// Parallel loops.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace klplan {

// Calls body(begin, end) on subranges of [0, count) of about `grain_size` elements or more.
void ParallelFor(std::ptrdiff_t count, std::ptrdiff_t grain_size,
                 const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& body);

// ParallelFor with static partitioning, for cheap sweeps over the same memory. Each thread gets the
// same subrange in every call, which stays in its core's cache.
void ParallelSweep(std::ptrdiff_t count,
                   const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& body);

// Calls body(i) for each i in [0, count), where each call is expensive enough to be its own task.
void ParallelForEach(std::ptrdiff_t count, const std::function<void(std::ptrdiff_t)>& body);

int GetWorkerCount();

// The calling thread's number, below GetWorkerCount().
int GetWorkerIndex();

// A workspace for each thread of a parallel loop, created on first use. Loops must not nest.
template <typename Workspace>
class PerWorker {
 public:
  template <typename... Args>
  explicit PerWorker(const Args&... args)
      : factory_([&args...] { return std::make_unique<Workspace>(args...); }),
        slots_(GetWorkerCount()) {}

  Workspace& GetThreadWorkspace() {
    std::unique_ptr<Workspace>& slot = slots_[GetWorkerIndex()];
    if (!slot) slot = factory_();
    return *slot;
  }

 private:
  std::function<std::unique_ptr<Workspace>()> factory_;
  std::vector<std::unique_ptr<Workspace>> slots_;
};

}  // namespace klplan
