#include "core/data/block_sink.h"

#include <bit>

#include "core/base/hash.h"

namespace klplan {
namespace {

// Bounds the memory. Only frequent blocks need their count, and those reappear after a reset.
constexpr size_t kMaxCountedBlocks = 1U << 14U;

}  // namespace

absl::Status BlockSink::ReadBlocks(const TransitionSource& source) {
  KLPLAN_CHECK(source(*this));
  FlushBlock();
  return absl::OkStatus();
}

void BlockSink::Take(const BoundedVector& state, const BoundedVector& action,
                     const BoundedVector& successor) {
  if (std::ssize(block_) == max_block_length_ ||
      (!block_.empty() && state != block_.back().successor)) {
    FlushBlock();
  }
  block_.push_back({state, action, successor});
}

void BlockSink::FlushBlock() {
  if (block_.empty()) return;
  uint64_t hash = 0;
  for (const Transition& transition : block_) {
    for (const BoundedVector* part :
         {&transition.state, &transition.action, &transition.successor}) {
      for (const double value : *part) hash = CombineHash(hash, std::bit_cast<uint64_t>(value));
    }
  }
  if (occurrence_counts_.size() == kMaxCountedBlocks) occurrence_counts_.clear();
  hash = CombineHash(hash, occurrence_counts_[hash]++);
  TakeBlock(block_, 0x1p-53 * static_cast<double>(hash >> 11U));
  block_.clear();
}

}  // namespace klplan
