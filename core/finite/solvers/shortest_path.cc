#include "core/finite/solvers/shortest_path.h"

#include "core/finite/log_sum.h"
#include "core/finite/sparse/best_first.h"

namespace klplan::finite {
namespace {

// One Gauss-Seidel sweep on v, in descending desirability. Contributions from less desirable nodes
// are smaller by exp(-rho w), so a second sweep is unnecessary.
void RunGaussSeidelSweep(const StageProblem& graph, const SparseMatrix& reverse_graph,
                         const Vector& entropies, ShortestPaths& paths) {
  const Id count = graph.GetStateCount();
  struct Node {
    double min_term_value = kInfinity;  // -log of the largest term of its sum.
    double distance = kInfinity;
    Id successor = kNone;
  };
  std::vector<Node> nodes(count);
  Vector values = Vector::Constant(count, kInfinity);
  Ids goals;
  for (const Id node : Range(count)) {
    if (!graph.IsTerminal(node)) continue;
    nodes[node].min_term_value = -kInfinity;
    if (graph.terminal_costs[node] == 0)
      values[goals.emplace_back(node)] = nodes[node].distance = 0;
  }
  VisitBestFirst(goals, values, [&](Id node, const auto& decrease_key) {
    nodes[node].min_term_value = -kInfinity;
    for (const Id entry : reverse_graph.GetRowEntries(node)) {
      const Id from = reverse_graph.columns[entry];
      if (nodes[from].min_term_value == -kInfinity) continue;
      const double weight = reverse_graph.weights[entry];
      const double term = values[node] + paths.rho * weight + entropies[from];
      decrease_key(from, ComputeSoftMinimum(values[from], term));
      if (term < nodes[from].min_term_value)
        nodes[from] = {term, nodes[node].distance + weight, node};
    }
    return true;
  });
  paths.distances.resize(count);
  paths.successors.resize(count);
  for (const Id node : Range(count)) {
    paths.distances[node] = nodes[node].distance;
    paths.successors[node] = nodes[node].successor;
  }
}

// Sums of non-integer weights depend on the summation order, so they need `relative_tolerance`.
void CertifyDistances(const StageProblem& graph, double relative_tolerance, ShortestPaths& paths) {
  const TransitionModel& dynamics = *graph.dynamics;
  paths.residual = 0;
  paths.certified = true;
  for (const Id node : Range(graph.GetStateCount())) {
    if (graph.IsTerminal(node)) continue;
    for (const Id edge : dynamics.transition_matrix.GetRowEntries(node)) {
      const double candidate_distance =
          dynamics.costs[edge] + paths.distances[dynamics.transition_matrix.columns[edge]];
      if (candidate_distance >= paths.distances[node]) continue;
      paths.residual = std::max(paths.residual, paths.distances[node] - candidate_distance);
      if (paths.distances[node] > candidate_distance * (1 + relative_tolerance))
        paths.certified = false;
    }
  }
}

}  // namespace

ShortestPaths FindShortestPaths(const StageProblem& graph, const Progress& progress) {
  constexpr int kMaxSweepCount = 4;
  const TransitionModel& dynamics = *graph.dynamics;
  const SparseMatrix reverse_graph =
      ComputeTranspose(dynamics.transition_matrix, dynamics.costs, graph.GetStateCount());
  std::vector<double> log_degrees = {0};
  Vector entropies(graph.GetStateCount());
  for (const Id node : Range(graph.GetStateCount())) {
    const size_t degree = dynamics.transition_matrix.GetRowEntries(node).size();
    while (log_degrees.size() <= degree) log_degrees.push_back(std::log(log_degrees.size()));
    entropies[node] = log_degrees[degree];
  }
  bool has_integer_weights = true;
  double min_weight = 1;
  double total_weight = 1;
  for (const double weight : dynamics.costs) {
    has_integer_weights = has_integer_weights && weight == std::floor(weight);
    total_weight += weight;
    if (weight > 0) min_weight = std::min(min_weight, weight);
  }
  // v / rho exceeds the distance by at most a path's sum of log degrees, divided by rho. This rho
  // makes that less than the minimum difference of path lengths, which is 1 for integer weights.
  ShortestPaths paths;
  paths.rho = (entropies.sum() + 1) / (has_integer_weights ? 1 : 1e-9 * min_weight);
  while (true) {
    paths.rho = std::min(paths.rho, 1e300 / total_weight);
    RunGaussSeidelSweep(graph, reverse_graph, entropies, paths);
    CertifyDistances(graph, has_integer_weights && total_weight < 0x1p53 ? 0 : 1e-13, paths);
    if (++paths.sweeps == kMaxSweepCount || paths.certified || progress.cancelled()) return paths;
    paths.rho *= 1e8;
  }
}

}  // namespace klplan::finite
