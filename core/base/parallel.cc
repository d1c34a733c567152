#include "core/base/parallel.h"

#include <algorithm>

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

namespace klplan {

namespace {

template <typename Partitioner>
void RunPartitioned(std::ptrdiff_t count, std::ptrdiff_t grain_size,
                    const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& body) {
  using Range = tbb::blocked_range<std::ptrdiff_t>;
  if (count <= grain_size) {
    body(0, count);
    return;
  }
  tbb::parallel_for(
      Range(0, count, grain_size), [&](const Range& range) { body(range.begin(), range.end()); },
      Partitioner());
}

}  // namespace

void ParallelFor(std::ptrdiff_t count, std::ptrdiff_t grain_size,
                 const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& body) {
  RunPartitioned<tbb::auto_partitioner>(count, grain_size, body);
}

void ParallelSweep(std::ptrdiff_t count,
                   const std::function<void(std::ptrdiff_t, std::ptrdiff_t)>& body) {
  RunPartitioned<tbb::static_partitioner>(count, 2048, body);
}

void ParallelForEach(std::ptrdiff_t count, const std::function<void(std::ptrdiff_t)>& body) {
  ParallelFor(count, 1, [&](std::ptrdiff_t begin, std::ptrdiff_t end) {
    for (std::ptrdiff_t i = begin; i < end; ++i) body(i);
  });
}

int GetWorkerCount() { return tbb::this_task_arena::max_concurrency(); }

// A thread that has not yet entered a loop has a negative index, and will be given slot 0.
int GetWorkerIndex() { return std::max(0, tbb::this_task_arena::current_thread_index()); }

}  // namespace klplan
