// Removes transitions that are copies of others, as in overlapping or repeated logs. Copies leak
// between cross-validation folds, so that the fit takes their noise for dynamics.
//
// Transitions are compared at 1e-5 of the data's ranges, which absorbs the rounding of resampling.
#pragma once

#include "core/preprocessing/data_ranges.h"

namespace klplan {

// Drops each sequence of 16 or more changing transitions that an episode has already contained.
// Shorter matches are retained, because a quantised sensor produces them by chance.
TransitionSource RemoveRepeatedSequences(const Spaces& spaces, const DataRanges& ranges,
                                         TransitionSource source);

// Whether `sample` has equal rows, and a resolution at which chance does not explain them.
bool HasCopiedRows(const Spaces& spaces, const DataRanges& ranges, const Transitions& sample);

// Drops each transition that equals an earlier one.
TransitionSource RemoveRepeatedRows(const Spaces& spaces, const DataRanges& ranges,
                                    TransitionSource source);

}  // namespace klplan
