// Compositionality: the desirabilities of solved tasks add up, as their terminal ones do.
#pragma once

#include "core/simulation/validation.h"

namespace klplan {

struct WeightedPolicy {
  Policy policy;
  double weight = 1;
};

// The policy of the task whose terminal and final costs are -log sum(weight exp(-their costs)).
//
// That holds only where the Bellman equation is linear, so it rejects parts that are discounted,
// that bound or penalise the action other than by the data's own noise, or that differ in anything
// but those costs. Nothing is solved or rolled out.
absl::StatusOr<SolveResult> ComposePolicies(const std::vector<WeightedPolicy>& parts,
                                            const Progress& progress);

}  // namespace klplan
