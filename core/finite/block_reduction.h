// Parallel reductions over long vectors.
#pragma once

#include "core/base/algebra.h"
#include "core/base/parallel.h"

namespace klplan {

// Calls body(begin, length) on cache-sized blocks, and returns its `kResultCount` results as one
// column per block. The block boundaries are fixed, so rounding is independent of the thread count.
template <int kResultCount, typename Body>
Eigen::Array<double, kResultCount, Eigen::Dynamic> ReduceBlocks(Index size, const Body& body) {
  constexpr Index kBlockLength = 2048;
  Eigen::Array<double, kResultCount, Eigen::Dynamic> results(
      kResultCount, (size + kBlockLength - 1) / kBlockLength);
  ParallelSweep(size, [&](Index begin, Index end) {
    for (Index i = (begin + kBlockLength - 1) / kBlockLength; i * kBlockLength < end; ++i) {
      results.col(i) = body(i * kBlockLength, std::min(kBlockLength, size - i * kBlockLength));
    }
  });
  return results;
}

}  // namespace klplan
