#include "core/data/transition_reservoir.h"

namespace klplan {
namespace {

// Holds the fit's longest rollout several times over.
constexpr Index kMaxReservoirBlockLength = 1024;
constexpr double kKeyThresholdFactor = 0.75;

}  // namespace

TransitionReservoir::TransitionReservoir(const Spaces& spaces)
    : BlockSink(kMaxReservoirBlockLength), transitions_(spaces) {}

absl::StatusOr<TransitionReservoir> TransitionReservoir::Create(const Spaces& spaces,
                                                                const TransitionSource& source) {
  TransitionReservoir reservoir(spaces);
  KLPLAN_CHECK(reservoir.ReadBlocks(source));
  return reservoir;
}

void TransitionReservoir::TakeBlock(std::span<const Transition> block, double sampling_key) {
  while (sampling_key < key_threshold_ &&
         transitions_.size() + std::ssize(block) > kMaxTransitionCount) {
    key_threshold_ *= kKeyThresholdFactor;
    transitions_.RetainIf([&](Index row) { return sampling_keys_[row] < key_threshold_; });
    std::erase_if(sampling_keys_, [&](double key) { return key >= key_threshold_; });
  }
  if (sampling_key >= key_threshold_) return;
  for (const auto& [state, action, successor] : block) transitions_.Add(state, action, successor);
  sampling_keys_.insert(sampling_keys_.end(), block.size(), sampling_key);
}

}  // namespace klplan
