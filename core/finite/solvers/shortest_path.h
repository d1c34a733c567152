// Shortest paths as the limit of a linear problem.
#pragma once

#include "core/base/progress.h"
#include "core/finite/solvers/stage.h"

namespace klplan::finite {

struct ShortestPaths {
  Vector distances;  // Infinite where no goal can be reached.
  Ids successors;    // By node. kNone at goals and where no path exists.
  double rho = 0;
  double residual = 0;  // The maximum violation of the triangle inequality.
  int sweeps = 0;
  bool certified = false;
};

// Solves z = exp(-rho w) P z for the random walk P, with z = 1 at the goals. Each node's distance
// is the sum of weights along its most probable successors. Increases rho until no edge shortens
// any distance, which is Bellman's optimality condition.
ShortestPaths FindShortestPaths(const StageProblem& graph, const Progress& progress);

}  // namespace klplan::finite
