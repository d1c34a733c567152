// Finer lattices around goals, so that the final precision does not depend on the cell size.
#pragma once

#include <absl/time/time.h>

#include "core/embedding/fitted_model.h"
#include "core/simulation/policy_selector.h"
#include "core/solvers/lattice/refinement_schedule.h"

namespace klplan {

// While rollouts stall short of the least cost, or end in a terminal set smaller than a cell,
// solves the same problem on a few cells around that state and offers it as a local policy. The
// selector's incumbent must be a lattice policy of `prepared`. Under `first_exit` the policy may
// not exit without them, so `deadline` is ignored.
absl::Status OfferLocalPolicies(const PreparedProblem& prepared, const FittedModel& fitted_model,
                                const LatticeRefinementSchedule& schedule, absl::Time deadline,
                                PolicySelector& selector, const Progress& progress);

}  // namespace klplan
