// Reachability analysis, independent of costs.
#pragma once

#include "core/finite/solvers/stage.h"

namespace klplan::finite {

// Returns the states with finite cost-to-go, ascending: those from which some policy almost surely
// avoids forbidden states and states without transitions and, with `must_exit`, terminates.
Ids FindViableStates(const StageProblem& stage, bool must_exit);

// Returns a proper policy's state-action indices, with kNone at terminal states. One must exist.
Ids FindProperPolicy(const StageProblem& stage);

// Returns the graph with an edge from each state to each possible successor.
SparseMatrix BuildStateGraph(const TransitionModel& dynamics);

}  // namespace klplan::finite
