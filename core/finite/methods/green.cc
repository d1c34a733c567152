#include "core/finite/methods/green.h"

#include <random>

#include <fmt/format.h>

#include "core/finite/methods/dense_decompositions.h"

namespace klplan::finite {
namespace {

// The terminal states that some other state can step to.
Ids FindReachableTerminalStates(const StageProblem& stage) {
  std::vector<bool> reached(stage.GetStateCount());
  for (const Id state : Range(stage.GetStateCount())) {
    if (stage.IsTerminal(state)) continue;
    for (const Id entry : stage.dynamics->transition_matrix.GetRowEntries(state)) {
      reached[stage.dynamics->transition_matrix.columns[entry]] = true;
    }
  }
  auto terminal_indices = Range(stage.GetStateCount()) | std::views::filter([&](Id state) {
                            return reached[state] && std::isfinite(stage.terminal_costs[state]);
                          });
  return {terminal_indices.begin(), terminal_indices.end()};
}

SparseMatrix BuildClosedLoopMatrix(const Policy& policy) {
  SparseMatrix closed_loop;
  PolicyOutput output;
  for (const Id state : Range(policy.GetStateNames().size())) {
    policy.ComputeAction(state, 0, output);
    if (output.cost_to_go == kInfinity) output.outcomes.clear();
    for (const auto& [next, probability] : output.outcomes) closed_loop.Add(next, probability);
    closed_loop.EndRow();
  }
  return closed_loop;
}

absl::Status SolveColumns(LinearSystem& system, Matrix& columns, const Progress& progress) {
  for (auto column : columns.colwise()) {
    Vector x = Vector::Zero(column.size());
    const bool solved = system.Solve(column, 1e-13, x);
    KLPLAN_CHECK(progress.CheckNotCancelled());
    if (!solved)
      return MakeFailedPreconditionError(
          "The Green's function cannot be found. Add a little `cost`.");
    column = x;
  }
  return absl::OkStatus();
}

// Subspace iteration on inverse(masses) G'G, with oversampling.
absl::StatusOr<GreenBasis> ComputeGreenBasis(const Policy& zero_terminal_cost,
                                             const Ids& terminal_indices, Index rank,
                                             const SolveContext& context) {
  constexpr int kMaxIterationCount = 30;
  const SparseMatrix closed_loop = BuildClosedLoopMatrix(zero_terminal_cost);
  const SparseMatrix transpose =
      ComputeTranspose(closed_loop, closed_loop.weights, closed_loop.GetRowCount());
  LinearSystem forward(SparseMatrixView(closed_loop), context);
  LinearSystem backward(SparseMatrixView(transpose), context);
  if (!forward.Prepare(1) || !backward.Prepare(1)) {
    KLPLAN_CHECK(context.progress.CheckNotCancelled());
    return MakeFailedPreconditionError(
        "Runs take too long to exit for a Green's function. Add a little `cost`.");
  }
  Matrix left = Matrix::Ones(closed_loop.GetRowCount(), 1);
  left(terminal_indices, Eigen::all).setZero();
  KLPLAN_CHECK(SolveColumns(backward, left, context.progress));
  const Vector masses = left.col(0)(terminal_indices).cwiseMax(1e-9);
  const Vector sqrt_masses = masses.cwiseSqrt();
  const Index subspace_dimension = std::min(2 * rank + 4, std::ssize(terminal_indices));
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  Matrix right = Matrix::NullaryExpr(std::ssize(terminal_indices), subspace_dimension,
                                     [&] { return normal(random); });
  Vector previous_singular_values = Vector::Zero(rank);
  for (int iteration = 1;; ++iteration) {
    context.progress.Report(fmt::format("finding singular vectors, round {}", iteration));
    right = Orthonormalize(right).array().colwise() / sqrt_masses.array();
    left.setZero(closed_loop.GetRowCount(), subspace_dimension);
    left(terminal_indices, Eigen::all) = right;
    KLPLAN_CHECK(SolveColumns(forward, left, context.progress));
    left(terminal_indices, Eigen::all).setZero();
    const SymmetricEigendecomposition decomposition(left.transpose() * left);
    const Vector singular = decomposition.values.head(rank).cwiseMax(0).cwiseSqrt();
    const double change =
        (singular - std::exchange(previous_singular_values, singular)).cwiseAbs().maxCoeff();
    if (change <= 1e-5 * singular[0] || subspace_dimension == std::ssize(terminal_indices) ||
        iteration == kMaxIterationCount) {
      const auto leading_vectors = decomposition.vectors.leftCols(rank);
      return GreenBasis{singular, right * leading_vectors, left * leading_vectors,
                        zero_terminal_cost.values, masses};
    }
    KLPLAN_CHECK(SolveColumns(backward, left, context.progress));
    right = left(terminal_indices, Eigen::all).array().colwise() / sqrt_masses.array();
  }
}

// The rows of G are distributions, so the extrema of the projection residual bound the error.
Matrix ApproximateValues(const GreenBasis& basis, const StageProblem& stage,
                         v1::GreenReport& report) {
  const Vector costs = stage.terminal_costs(FindReachableTerminalStates(stage));
  const double min_cost = costs.minCoeff();
  const double cost_range = costs.maxCoeff() - min_cost;
  const Vector target_desirabilities = (min_cost - costs.array()).exp();
  const Vector weights = basis.right.transpose() * target_desirabilities.cwiseProduct(basis.masses);
  const Vector projection_residual = target_desirabilities - basis.right * weights;
  const Vector desirabilities = basis.left * weights;
  // The vectors are signed, so a desirability can be outside the terminal range, or negative.
  const auto get_cost = [&](double desirability) {
    return desirability > 0 ? std::clamp(-std::log(desirability), 0.0, cost_range) : cost_range;
  };
  const double min_residual = projection_residual.minCoeff();
  const double max_residual = projection_residual.maxCoeff();
  Vector values = stage.terminal_costs;
  double bound = 0;
  for (const Id state : Range(stage.GetStateCount())) {
    if (stage.IsTerminal(state)) continue;
    const double excess_cost = get_cost(desirabilities[state]);
    values[state] = basis.base_values[state] + min_cost + excess_cost;
    if (values[state] == kInfinity) continue;
    bound = std::max({bound, get_cost(desirabilities[state] + min_residual) - excess_cost,
                      excess_cost - get_cost(desirabilities[state] + max_residual)});
  }
  report.mutable_singular_values()->Add(basis.singular_values.begin(), basis.singular_values.end());
  report.set_terminal_error(projection_residual.norm() / target_desirabilities.norm());
  report.set_error_bound(bound);
  return values;
}

}  // namespace

absl::StatusOr<SolveResult> SolveWithGreenBasis(const Problem& problem, Id rank,
                                                const SolveContext& context) {
  constexpr Id kDefaultRank = 10;
  KLPLAN_TRY(SolveResult result, SolveExactly(problem, 0, context));
  const Ids terminal_indices = FindReachableTerminalStates(problem.stage);
  if (terminal_indices.empty())
    return MakeFailedPreconditionError("Every state is terminal, so there is no Green's function.");
  rank = std::min<Id>(rank == 0 ? kDefaultRank : rank, terminal_indices.size());
  const double bytes = (3.0 * rank + 4) * problem.GetStateNames().size() * sizeof(double);
  if (bytes > context.max_memory_bytes)
    return MakeMemoryLimitError("A basis of this rank", bytes, context.max_memory_bytes);
  Problem zero_terminal_cost = problem;
  zero_terminal_cost.stage.terminal_costs =
      problem.stage.terminal_costs.array().isFinite().select(0, problem.stage.terminal_costs);
  KLPLAN_TRY(const SolveResult base_result, SolveExactly(zero_terminal_cost, 0, context));
  KLPLAN_TRY(result.policy.basis,
             ComputeGreenBasis(base_result.policy, terminal_indices, rank, context));
  ApproximateValues(result.policy.basis, problem.stage,
                    *result.report.mutable_finite()->mutable_green());
  return result;
}

absl::StatusOr<SolveResult> SolveFromGreenBasis(const Policy& base, const v1::TaskSpec& task) {
  if (base.basis.singular_values.size() == 0) {
    return MakeFailedPreconditionError("basis: that task has none. Solve it with `method: green`.");
  }
  SolveResult result;
  Policy& policy = result.policy;
  policy.problem = base.problem;
  policy.origin = Origin::kApproximate;
  KLPLAN_TRY(const Vector terminal_indices, ReadTerminalCosts(base.GetStateNames(), task));
  StageProblem& stage = policy.problem.stage;
  for (const Id state : Range(stage.GetStateCount())) {
    if (stage.terminal_costs[state] == kInfinity) continue;
    if (stage.IsTerminal(state) == std::isnan(terminal_indices[state])) {
      return MakeFailedPreconditionError(
          "basis: state {} is terminal in only one of the two tasks. Give a cost to each of "
          "the basis's terminal states, and to no other.",
          base.GetStateNames().GetQuotedName(state));
    }
    stage.terminal_costs[state] = terminal_indices[state];
  }
  policy.values =
      ApproximateValues(base.basis, stage, *result.report.mutable_finite()->mutable_green());
  result.report.set_converged(true);
  result.report.set_residual(ComputeBellmanResidual(policy));
  return result;
}

}  // namespace klplan::finite
