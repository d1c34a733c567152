#include "core/finite/methods/inverse.h"

#include <fmt/format.h>

#include "core/finite/solvers/stage_bellman_operator.h"

namespace klplan::finite {
namespace {

constexpr double kPriorTransitions = 0.1;

// The transpose of a matrix, times a vector.
Vector MultiplyTransposed(const SparseMatrix& matrix, const Vector& x) {
  Vector product = Vector::Zero(x.size());
  for (const Id row : Range(matrix.GetRowCount())) {
    for (const Id entry : matrix.GetRowEntries(row)) {
      product[matrix.columns[entry]] += x[row] * matrix.weights[entry];
    }
  }
  return product;
}

// Newton's method with a line search. A diagonal Newton step can diverge, so the diagonal only
// preconditions conjugate gradients, which tolerate the singular Hessian.
class LikelihoodOptimizer {
 public:
  // `counts` is by entry of the stage's transition model, which has no costs.
  LikelihoodOptimizer(const StageProblem& stage, const std::vector<double>& counts)
      : stage_(stage), bellman_operator_(stage), soft_backups_(stage.GetStateCount()) {
    const SparseMatrix& passive = stage.dynamics->transition_matrix;
    arrivals_ = departures_ = Vector::Zero(stage.GetStateCount());
    for (const Id state : Range(stage.GetStateCount())) {
      if (stage.IsTerminal(state)) continue;
      for (const Id entry : passive.GetRowEntries(state)) {
        const double count = counts[entry] + kPriorTransitions * passive.weights[entry];
        departures_[state] += count;
        arrivals_[passive.columns[entry]] += count;
      }
    }
  }

  absl::StatusOr<Vector> Minimise(v1::SolveReport& report, const Progress& progress) {
    constexpr int kMaxNewtonStepCount = 200;
    Vector w = Vector::Zero(stage_.GetStateCount());
    double loss = EvaluateLoss(w);
    for (int step = 1; step <= kMaxNewtonStepCount; ++step) {
      const Vector expected = MultiplyTransposed(bellman_operator_.GetPolicyMatrix(), departures_);
      const Vector descent = expected - arrivals_;
      report.set_sweeps(step);
      report.set_residual((descent.array().abs() / (arrivals_.array() + 1)).maxCoeff());
      if (report.residual() < 1e-9) return w;
      const Vector newton_step = ComputeNewtonStep(expected, descent, progress);
      KLPLAN_CHECK(progress.CheckNotCancelled());
      const double predicted_decrease = descent.dot(newton_step);
      const double rounding_error = 1e-13 * (arrivals_.dot(w.cwiseAbs()) + departures_.sum());
      for (double step_size = 1;; step_size /= 2) {
        const double candidate_loss = EvaluateLoss(w + step_size * newton_step);
        if (candidate_loss > loss - 1e-4 * step_size * predicted_decrease + rounding_error &&
            step_size > 1e-12)
          continue;
        w += step_size * newton_step;
        loss = candidate_loss;
        break;
      }
    }
    return MakeFailedPreconditionError("The inference did not converge: the gradient is {:.3g}.",
                                       report.residual());
  }

 private:
  // Also sets the policy.
  double EvaluateLoss(const Vector& w) {
    bellman_operator_.ApplyOptimalityOperator(w, soft_backups_);
    return arrivals_.dot(w) - departures_.dot(soft_backups_);
  }

  Vector ComputeNewtonStep(const Vector& expected, Vector residual,
                           const Progress& progress) const {
    constexpr int kMaxIterationCount = 2000;
    constexpr double kDamping = 1e-10;
    const SparseMatrix& policy = bellman_operator_.GetPolicyMatrix();
    SparseMatrix squares = policy;
    for (double& weight : squares.weights) weight *= weight;
    const Vector damped_arrivals = (1 + kDamping) * expected.array() + kDamping;
    const Vector diagonal = damped_arrivals - MultiplyTransposed(squares, departures_);
    Vector newton_step = Vector::Zero(residual.size());
    Vector direction = residual.cwiseQuotient(diagonal);
    Vector means;
    double size = residual.dot(direction);
    const double tolerance = 1e-4 * size;
    for (int i = 0; i < kMaxIterationCount && size > tolerance && !progress.cancelled(); ++i) {
      Multiply(policy, direction, means);
      const Vector hessian_product = damped_arrivals.cwiseProduct(direction) -
                                     MultiplyTransposed(policy, departures_.cwiseProduct(means));
      const double length = size / direction.dot(hessian_product);
      newton_step += length * direction;
      residual -= length * hessian_product;
      const Vector scaled = residual.cwiseQuotient(diagonal);
      const double previous_norm = std::exchange(size, residual.dot(scaled));
      direction = scaled + size / previous_norm * direction;
    }
    return newton_step;
  }

  const StageProblem& stage_;
  StageBellmanOperator bellman_operator_;
  Vector soft_backups_;
  Vector arrivals_;
  Vector departures_;
};

// The data bound the difference of two values only if each state was selected where the other was a
// possible successor, directly or transitively. Such states form a strongly connected component of
// the graph from each possible successor to its source state, and on to the observed successors.
void MarkIdentifiedStates(const std::vector<double>& counts, Policy& policy) {
  const StageProblem& stage = policy.problem.stage;
  const SparseMatrix& passive = stage.dynamics->transition_matrix;
  const Id size = stage.GetStateCount();
  SparseMatrix graph = ComputeTranspose(passive, passive.weights, size);
  for (Id& source_node : graph.columns) source_node += size;
  for (const Id state : Range(size)) {
    for (const Id entry : passive.GetRowEntries(state)) {
      if (counts[entry] > 0) graph.Add(passive.columns[entry], 1);
    }
    graph.EndRow();
  }
  const StronglyConnectedComponents components(graph);
  Ids component_sizes(components.count);
  for (const Id component : components.component_ids) ++component_sizes[component];
  const Id largest_component = std::ranges::max_element(component_sizes) - component_sizes.begin();
  const auto is_identified = [&](Id node) {
    return components.component_ids[node] == largest_component &&
           component_sizes[largest_component] > 1;
  };
  for (const Id state : Range(size)) {
    const bool successors_identified =
        std::ranges::all_of(passive.GetRowEntries(state),
                            [&](Id entry) { return is_identified(passive.columns[entry]); });
    const bool has_identified_transitions =
        successors_identified && !stage.dynamics->HasNoTransitions(state);
    policy.is_value_identified.push_back(is_identified(state));
    policy.is_cost_identified.push_back(is_identified(state) &&
                                        (stage.IsTerminal(state) || has_identified_transitions));
  }
}

void NormalizeValueOffset(Policy& policy) {
  const auto all_states = Range(policy.GetStateNames().size());
  const Id reference_state = std::ranges::min(all_states, {}, [&](Id state) {
    return std::tuple(!policy.is_value_identified[state], !policy.problem.stage.IsTerminal(state),
                      policy.values(state, 0));
  });
  policy.values.array() -= double{policy.values(reference_state, 0)};
}

void ReportFit(const std::vector<double>& counts, const Policy& policy, v1::SolveReport& report) {
  const StageProblem& stage = policy.problem.stage;
  const SparseMatrix& passive = stage.dynamics->transition_matrix;
  double passive_log_likelihood = 0;
  double log_likelihood_ratio = 0;
  for (const Id state : Range(stage.GetStateCount())) {
    for (const Id entry : passive.GetRowEntries(state)) {
      passive_log_likelihood += counts[entry] * std::log(passive.weights[entry]);
      log_likelihood_ratio +=
          counts[entry] * (policy.values(state, 0) - stage.costs[state] -
                           stage.discount * policy.values(passive.columns[entry], 0));
    }
  }
  const double total = AsVector(counts).sum();
  v1::InverseReport& inverse = *report.mutable_inverse();
  inverse.set_transitions(static_cast<Id>(total));
  inverse.set_passive_log_likelihood(passive_log_likelihood / total);
  inverse.set_log_likelihood((passive_log_likelihood + log_likelihood_ratio) / total);
  inverse.set_unidentified_states(std::ranges::count(policy.is_cost_identified, false));
  if (inverse.unidentified_states() == 0) return;
  const Id first =
      std::ranges::find(policy.is_cost_identified, false) - policy.is_cost_identified.begin();
  report.add_warnings(fmt::format(
      "The data cannot identify the cost of {} of the states, such as {}. `klplan values` marks "
      "them.",
      inverse.unidentified_states(), policy.GetStateNames().GetQuotedName(first)));
}

}  // namespace

absl::StatusOr<SolveResult> InferCosts(Problem problem, Rows expert, const SolveContext& context) {
  if ((problem.stage.terminal_costs.array().abs() > 0).any()) {
    return MakeInvalidArgumentError(
        "`method: inverse` finds the terminal costs too. Give only the states.");
  }
  KLPLAN_TRY(const Ids entries, MatchSamples(problem, "expert", expert));
  problem.SetDynamics(problem.model.dynamics->CopyWithoutCosts());
  std::vector<double> counts(problem.model.dynamics->transition_matrix.GetEntryCount());
  for (const Id entry : entries) {
    if (entry != kNone) ++counts[entry];
  }
  StageProblem undiscounted = problem.stage;
  undiscounted.discount = 1;
  for (const Id state : Range(undiscounted.GetStateCount())) {
    if (undiscounted.dynamics->HasNoTransitions(state)) undiscounted.terminal_costs[state] = 0;
  }
  SolveResult result;
  Policy& policy = result.policy;
  KLPLAN_TRY(const Vector w,
             LikelihoodOptimizer(undiscounted, counts).Minimise(result.report, context.progress));
  policy.values = w / problem.stage.discount;
  policy.problem = std::move(problem);
  policy.origin = Origin::kInferred;
  MarkIdentifiedStates(counts, policy);
  NormalizeValueOffset(policy);
  StageProblem& stage = policy.problem.stage;
  for (const Id state : Range(stage.GetStateCount())) {
    const double value = policy.values(state, 0);
    if (stage.IsTerminal(state)) stage.terminal_costs[state] = value;
    if (undiscounted.IsTerminal(state)) continue;
    stage.costs[state] =
        value - ComputeSoftBackup(*stage.dynamics, state, policy.values.data(), stage.discount);
  }
  result.report.set_converged(true);
  if (policy.problem.criterion == Criterion::kAverage) result.report.set_average_cost(0);
  ReportFit(counts, policy, result.report);
  return result;
}

}  // namespace klplan::finite
