#pragma once

#include "core/finite/methods/exact.h"

namespace klplan::finite {

// Finds the cost-to-go under which an expert's transitions are most probable, and from it the state
// cost, by the problem's criterion. With a and b the histograms of arrivals and departures, it
// minimises the convex  sum a w + sum b log(P exp(-w)),  where w = discount v.
//
// A tenth of a passive transition is added at each state, as a prior, so that the minimum exists.
// The constant that no data can show is set by making the minimum identified v zero, among terminal
// states if there are any.
absl::StatusOr<SolveResult> InferCosts(Problem problem, Rows expert, const SolveContext& context);

}  // namespace klplan::finite
