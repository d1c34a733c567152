// From the uploaded transitions to those that the fit uses.
#pragma once

#include "core/data/transitions.h"

namespace klplan {

struct TrainingSet {
  Transitions sample;       // Bounded in size, and in a canonical order.
  TransitionSource source;  // Streams the whole training set. Empty if `sample` is all of it.
  Index size = 0;
  Index uploaded_count = 0;  // The transitions before any were removed.
};

// Removes duplicates and limits the data at operating points, unless the model fixes the kernel's
// `regulariser`. The result does not depend on the order of the episodes. Time is linear in the
// transitions, and memory is bounded. `source` is read once if its transitions fit in the sample.
absl::StatusOr<TrainingSet> PrepareTrainingSet(const Spaces& spaces,
                                               const TransitionSource& source);

}  // namespace klplan
