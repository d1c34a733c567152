// The episodes of transitions in memory. An episode is a maximal run of consecutive transitions.
#pragma once

#include "core/data/transitions.h"

namespace klplan {

// Adds rows [begin, end) to `sink`, preserving which of them are consecutive.
void ReplayRows(const Transitions& transitions, Index begin, Index end, TransitionSink& sink);

// `transitions` must outlive the source.
TransitionSource MakeMemorySource(const Transitions& transitions);

// Returns the episodes in a pseudo-random order that depends only on their lexicographic ranks, and
// so neither on their given order nor on the units.
Transitions SortEpisodes(const Spaces& spaces, const Transitions& transitions);

}  // namespace klplan
