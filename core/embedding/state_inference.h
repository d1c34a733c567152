// Kernel Bayes' rule: the posterior of the previous state.
#pragma once

#include "core/embedding/fitted_model.h"

namespace klplan {

struct Posterior {
  Matrix samples;  // Equally likely states, a column each.
  BoundedVector map_estimate;
  double mahalanobis_distance = 0;  // Of the observation from the MAP estimate's prediction.
};

// The law of x given x' = `observed_state`: the prior times the embedding's likelihood of x',
// normalised, within the ranges of `spaces`, which must be finite.
//
// The likelihood is far narrower than the gaps between samples, so weights on the samples could not
// resolve it. The likelihood is therefore tempered, with Metropolis steps on the particles
// (sequential Monte Carlo).
absl::StatusOr<Posterior> SamplePreviousStatePosterior(const Spaces& spaces,
                                                       const FittedModel& fitted_model,
                                                       const BoundedVector& observed_state,
                                                       const BoundedVector& action,
                                                       Expression& prior, const Progress& progress);

}  // namespace klplan
