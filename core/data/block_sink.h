// Splits a stream of transitions into blocks that can be sampled independently of their order.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/data/transitions.h"

namespace klplan {

struct Transition {
  BoundedVector state;
  BoundedVector action;
  BoundedVector successor;
};

// A block is up to `max_block_length` consecutive transitions of one episode. Its sampling key is
// uniform in [0, 1) and is derived from its content, so the set of keys does not depend on the
// order of the episodes. Equal blocks get independent keys.
class BlockSink : public TransitionSink {
 public:
  // Passes every block of `source` to TakeBlock.
  absl::Status ReadBlocks(const TransitionSource& source);

 protected:
  explicit BlockSink(Index max_block_length) : max_block_length_(max_block_length) {}

 private:
  virtual void TakeBlock(std::span<const Transition> block, double sampling_key) = 0;

  void Take(const BoundedVector& state, const BoundedVector& action,
            const BoundedVector& successor) final;
  void FlushBlock();

  Index max_block_length_;
  std::vector<Transition> block_;
  std::unordered_map<uint64_t, uint64_t> occurrence_counts_;  // By block hash.
};

}  // namespace klplan
