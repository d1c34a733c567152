// A bounded sample of any number of transitions.
#pragma once

#include "core/data/block_sink.h"

namespace klplan {

// Retains all transitions up to kMaxTransitionCount, and beyond that a uniform sample of blocks.
// The sample does not depend on the order of the episodes.
class TransitionReservoir final : public BlockSink {
 public:
  static constexpr Index kMaxTransitionCount = Index{1} << 17U;

  static absl::StatusOr<TransitionReservoir> Create(const Spaces& spaces,
                                                    const TransitionSource& source);

  const Transitions& transitions() const { return transitions_; }
  bool ContainsAllTransitions() const { return transitions_.size() == added_count(); }

 private:
  explicit TransitionReservoir(const Spaces& spaces);
  void TakeBlock(std::span<const Transition> block, double sampling_key) override;

  Transitions transitions_;
  std::vector<double> sampling_keys_;  // Of each retained row's block.
  double key_threshold_ = 1;           // A block is retained while its key is below this.
};

}  // namespace klplan
