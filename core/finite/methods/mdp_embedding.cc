#include "core/finite/methods/mdp_embedding.h"

#include <fmt/format.h>

#include "core/finite/methods/dense_decompositions.h"

namespace klplan::finite {
namespace {

constexpr double kMaxEquationEntryCount = 4e6;
constexpr Id kMaxEmbeddedActionCount = 1000;

// The embedding of one transition model. Its costs and errors are affine in the cost scale.
class EmbeddedDynamics {
 public:
  static absl::StatusOr<EmbeddedDynamics> Create(const TransitionModel& mdp,
                                                 const Progress& progress) {
    EmbeddedDynamics embedded;
    for (const Id state : Range(mdp.GetStateCount())) {
      KLPLAN_CHECK(progress.CheckNotCancelled());
      if (!mdp.HasNoTransitions(state)) KLPLAN_CHECK(embedded.AddState(mdp, state));
      embedded.mean_.EndRow();
    }
    return embedded;
  }

  std::shared_ptr<const TransitionModel> BuildAtScale(double scale, double& error) const {
    auto dynamics = std::make_shared<TransitionModel>();
    dynamics->transition_matrix = mean_;
    for (const Affine& cost : costs_) dynamics->costs.push_back(cost[0] + scale * cost[1]);
    for (const Affine& residual : errors_)
      error = std::max(error, std::abs(residual[0] / scale + residual[1]));
    return dynamics;
  }

 private:
  using Affine = Eigen::RowVector2d;

  // With m the mean distribution and c the cost of each next state, the equations are
  // E_a c = scale cost(a) - KL(p_a || m).
  absl::Status AddState(const TransitionModel& mdp, Id state) {
    const SparseMatrix& transitions = mdp.transition_matrix;
    const Id first = mdp.state_action_starts[state];
    const Id actions = mdp.GetStateActions(state).size();
    Ids support(transitions.columns.begin() + transitions.starts[first],
                transitions.columns.begin() + transitions.starts[first + actions]);
    std::ranges::sort(support);
    support.erase(std::ranges::unique(support).begin(), support.end());
    if (actions > kMaxEmbeddedActionCount ||
        actions * static_cast<double>(support.size()) > kMaxEquationEntryCount) {
      return MakeFailedPreconditionError(
          "A state has {} actions and {} successors, too many to embed. Drop `method`.", actions,
          support.size());
    }
    Matrix distributions = Matrix::Zero(actions, std::ssize(support));
    for (const Id a : Range(actions)) {
      for (const Id entry : transitions.GetRowEntries(first + a)) {
        distributions(a, std::ranges::lower_bound(support, transitions.columns[entry]) -
                             support.begin()) = transitions.weights[entry];
      }
    }
    const Eigen::RowVectorXd mean = distributions.colwise().mean();
    const Matrix ratios = distributions.array().rowwise() / mean.array();
    Matrix targets(actions, 2);
    targets.col(0) = -(distributions.array() * ratios.array().max(1e-300).log()).rowwise().sum();
    targets.col(1) = AsVector(mdp.costs).segment(first, actions);
    const Matrix directions = ratios.array() - 1;
    const SymmetricEigendecomposition gram((distributions.rowwise() - mean) *
                                           directions.transpose());
    const Vector inverses = (gram.values.array() > 1e-9).select(gram.values.cwiseInverse(), 0);
    const Matrix multipliers =
        gram.vectors * inverses.asDiagonal() * (gram.vectors.transpose() * targets);
    const Matrix costs =
        (directions.transpose() * multipliers).rowwise() + targets.colwise().mean().eval();
    const Matrix errors = distributions * costs - targets;
    for (const Id i : Range(support.size())) {
      mean_.Add(support[i], mean[i]);
      costs_.emplace_back(costs.row(i));
    }
    for (const Id a : Range(actions)) errors_.emplace_back(errors.row(a));
    return absl::OkStatus();
  }

  SparseMatrix mean_;
  std::vector<Affine> costs_;   // By entry.
  std::vector<Affine> errors_;  // By state-action pair.
};

Id GetStepCount(const Problem& problem) { return std::max<Id>(problem.horizon, 1); }

ActionMinimum FindBestResponse(const Problem& mdp, const Matrix& values, Id state, Id step) {
  return FindGreedyAction(mdp.model.GetDynamics(step), state,
                          &values(0, mdp.horizon > 0 ? step + 1 : 0), mdp.stage.discount);
}

// Solves the chain, in the MDP's units. `embeddings` is keyed by step, with kNone for the
// default.
absl::StatusOr<SolveResult> SolveEmbedded(const Problem& mdp,
                                          const std::map<Id, EmbeddedDynamics>& embeddings,
                                          double scale, double tolerance,
                                          const SolveContext& context) {
  context.progress.Report(fmt::format("solving the embedding at scale {:.3g}", scale));
  Problem chain = mdp;
  chain.model.kind = Kind::kChain;
  double error = 0;
  for (const auto& [step, dynamics] : embeddings) {
    (step == kNone ? chain.model.dynamics : chain.model.dynamics_by_step[step]) =
        dynamics.BuildAtScale(scale, error);
  }
  chain.stage = {chain.model.dynamics, scale * mdp.stage.costs, scale * mdp.stage.terminal_costs,
                 mdp.stage.discount};
  chain.costs_by_step *= scale;
  chain.final_costs *= scale;
  KLPLAN_TRY(SolveResult result, SolveExactly(chain, tolerance * scale, context));
  result.policy.values /= scale;
  v1::SolveReport& report = result.report;
  if (report.has_average_cost()) report.set_average_cost(report.average_cost() / scale);
  report.set_residual(report.residual() / scale);
  report.mutable_finite()->mutable_embedding()->set_cost_scale(scale);
  report.mutable_finite()->mutable_embedding()->set_equation_error(error);
  return result;
}

// Returns powers of 2, from the scale at which the mean absolute cost is one nat.
std::vector<double> GetCandidateScales(const Problem& mdp) {
  const double mean_absolute_cost = AsVector(mdp.model.dynamics->costs).cwiseAbs().sum() /
                                        std::max<Id>(mdp.model.dynamics->costs.size(), 1) +
                                    mdp.stage.costs.cwiseAbs().mean();
  std::vector<double> scales;
  for (int power = 0; power <= 12; ++power) {
    scales.push_back(std::ldexp(
        mean_absolute_cost > 0 ? std::exp2(-std::round(std::log2(mean_absolute_cost))) : 1, power));
  }
  return scales;
}

double ComputeSquaredCorrelation(const Matrix& first, const Matrix& second) {
  const auto finite = first.array().isFinite() && second.array().isFinite();
  const auto standardize = [&](const Matrix& values) -> Matrix {
    const double mean = finite.select(values, 0).sum() / static_cast<double>(finite.count());
    return finite.select(values.array() - mean, 0).matrix().reshaped().stableNormalized();
  };
  const Matrix a = standardize(first);
  const Matrix b = standardize(second);
  return a == b ? 1 : std::pow(a.cwiseProduct(b).sum(), 2);
}

// Returns the relative excess of the embedded policy's cost on the MDP over the optimal cost.
absl::StatusOr<double> ComputeExcessCost(const Policy& policy, const SolveResult& exact,
                                         const SolveContext& context) {
  const Problem& mdp = policy.problem;
  Matrix costs;
  Vector best = exact.policy.values.col(0);
  if (mdp.horizon > 0) {
    KLPLAN_TRY(
        costs,
        RunBackwardPass(mdp, context.progress, [&](Id state, Id step, const double* next_values) {
          const Id state_action = FindBestResponse(mdp, policy.values, state, step).state_action;
          return state_action == kNone ? kInfinity
                                       : ComputeActionValue(mdp.model.GetDynamics(step),
                                                            state_action, next_values, 1);
        }));
  } else {
    const absl::StatusOr<SolveResult> evaluation = SolveExactly(mdp, 0, context);
    KLPLAN_CHECK(context.progress.CheckNotCancelled());
    if (!evaluation.ok()) return kInfinity;
    costs = evaluation->policy.values;
    if (mdp.criterion == Criterion::kAverage) {
      costs.setConstant(evaluation->report.average_cost());
      best.setConstant(exact.report.average_cost());
    }
  }
  const double excess = best.array().isFinite().select(costs.col(0) - best, 0).sum();
  return excess <= 0 ? 0 : excess / best.array().isFinite().select(best.cwiseAbs(), 0).sum();
}

// Converts the chain's result to the MDP's, and compares it with `exact`.
absl::Status ConvertToMdpResult(const Problem& mdp, const SolveResult& exact,
                                const SolveContext& context, SolveResult& result) {
  Policy& policy = result.policy;
  policy.problem = mdp;
  policy.origin = Origin::kApproximate;
  // A chain's controller can exclude a single successor, which an MDP's action cannot.
  policy.values = exact.policy.values.array().isFinite().select(policy.values, kInfinity);
  if (mdp.horizon == 0) {
    Ids actions;
    for (const Id state : Range(mdp.stage.GetStateCount())) {
      const Id state_action = FindBestResponse(mdp, policy.values, state, 0).state_action;
      actions.push_back(state_action == kNone ? kNone : mdp.model.dynamics->actions[state_action]);
    }
    RestrictToActions(actions, policy.problem);
  }
  v1::EmbeddingReport& report = *result.report.mutable_finite()->mutable_embedding();
  report.set_r_squared(ComputeSquaredCorrelation(policy.values.leftCols(GetStepCount(mdp)),
                                                 exact.policy.values.leftCols(GetStepCount(mdp))));
  KLPLAN_TRY(const double excess, ComputeExcessCost(policy, exact, context));
  report.set_excess_cost(excess);
  if (excess == kInfinity) {
    result.report.add_warnings("The embedding's policy gets stuck somewhere. Drop `method`.");
  }
  return absl::OkStatus();
}

std::pair<double, double> ComputeApproximationError(const SolveResult& result) {
  const v1::EmbeddingReport& report = result.report.finite().embedding();
  return {1 - report.r_squared() + report.excess_cost(), 1 - report.r_squared()};
}

}  // namespace

absl::StatusOr<SolveResult> SolveByEmbedding(const Problem& mdp, double cost_scale,
                                             double tolerance, const SolveContext& context) {
  KLPLAN_TRY(const SolveResult exact, SolveExactly(mdp, tolerance, context));
  std::map<Id, EmbeddedDynamics> embeddings;
  KLPLAN_TRY(embeddings[kNone], EmbeddedDynamics::Create(*mdp.model.dynamics, context.progress));
  for (const auto& [step, dynamics] : mdp.model.dynamics_by_step) {
    KLPLAN_TRY(embeddings[step], EmbeddedDynamics::Create(*dynamics, context.progress));
  }
  absl::StatusOr<SolveResult> best;
  int non_improving_count = 0;
  for (const double scale : cost_scale > 0 ? std::vector{cost_scale} : GetCandidateScales(mdp)) {
    absl::StatusOr<SolveResult> result = SolveEmbedded(mdp, embeddings, scale, tolerance, context);
    KLPLAN_CHECK(context.progress.CheckNotCancelled());
    if (result.ok()) KLPLAN_CHECK(ConvertToMdpResult(mdp, exact, context, *result));
    if (!best.ok() ||
        (result.ok() && ComputeApproximationError(*result) < ComputeApproximationError(*best))) {
      best = std::move(result);
    } else if (++non_improving_count == 2) {
      break;
    }
  }
  KLPLAN_CHECK(
      AnnotateStatus("The MDP has an exact solution, but its embedding has none", best.status()));
  return best;
}

}  // namespace klplan::finite
