// A hash that is equal in every process, unlike absl::Hash, so that sampling by it is repeatable.
#pragma once

#include <cstdint>

namespace klplan {

// Mixes `value` into `hash` with the SplitMix64 finaliser (Steele et al. 2014).
constexpr uint64_t CombineHash(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) + 0x9e3779b97f4a7c15U;
  hash = (hash ^ (hash >> 30U)) * 0xbf58476d1ce4e5b9U;
  hash = (hash ^ (hash >> 27U)) * 0x94d049bb133111ebU;
  return hash ^ (hash >> 31U);
}

}  // namespace klplan
