#include "core/finite/methods/z_learning.h"

#include <fmt/format.h>

#include "core/finite/log_sum.h"

namespace klplan::finite {
namespace {

constexpr double kVisitsAtHalfRate = 30;

absl::StatusOr<Model> EstimateChainFromCounts(Rows experience, double max_memory_bytes) {
  for (Row& row : experience.rows) {
    if (std::exchange(row.probability, 1) == 0) continue;
    return MakeFailedPreconditionError(
        "Experience with a behavior_probability is weighed against the passive dynamics. Upload "
        "those too.");
  }
  return Model::Create(Kind::kChain, std::move(experience), max_memory_bytes);
}

// Gives each entry the mean cost of its samples, or if it has none, of its state's.
TransitionModel AssignSampledCosts(TransitionModel dynamics, const Rows& experience,
                                   const Ids& entries) {
  std::vector<double> counts(dynamics.transition_matrix.GetEntryCount());
  dynamics.costs.assign(counts.size(), 0);
  Vector means = Vector::Zero(dynamics.GetStateCount());
  Vector visit_counts = means;
  for (const Id i : Range(entries.size())) {
    const Row& row = experience.rows[i];
    if (entries[i] == kNone) continue;
    dynamics.costs[entries[i]] += (row.cost - dynamics.costs[entries[i]]) / ++counts[entries[i]];
    means[row.state] += (row.cost - means[row.state]) / ++visit_counts[row.state];
  }
  for (const Id state : Range(dynamics.GetStateCount())) {
    for (const Id entry : dynamics.transition_matrix.GetRowEntries(state)) {
      if (counts[entry] == 0) dynamics.costs[entry] = means[state];
    }
  }
  return dynamics;
}

// The running average corrects an initial z that is too low immediately, but one that is too high
// only by a few nats per doubling of the sample count.
double ComputeValueUpperBound(const StageProblem& stage) {
  if (stage.discount == 1) return kInfinity;
  const double step = stage.costs.maxCoeff() + AsVector(stage.dynamics->costs).maxCoeff();
  const double max_terminal_cost =
      stage.terminal_costs.array().isFinite().select(stage.terminal_costs, -kInfinity).maxCoeff();
  return std::max(step / (1 - stage.discount), step + stage.discount * max_terminal_cost);
}

}  // namespace

absl::StatusOr<SolveResult> RunZLearning(const Model* dynamics, Rows experience,
                                         const v1::TaskSpec& task, const SolveContext& context) {
  KLPLAN_TRY(Model model, dynamics != nullptr
                              ? *dynamics
                              : EstimateChainFromCounts(experience, context.max_memory_bytes));
  SolveResult result;
  Policy& policy = result.policy;
  KLPLAN_TRY(policy.problem, Problem::Create(std::move(model), task, context.max_memory_bytes));
  Problem& problem = policy.problem;
  KLPLAN_TRY(const Ids entries, MatchSamples(problem, "experience", experience));
  problem.SetDynamics(AssignSampledCosts(*problem.model.dynamics, experience, entries));
  const StageProblem& stage = problem.stage;

  Vector values = stage.terminal_costs.array().isNaN().select(ComputeValueUpperBound(stage),
                                                              stage.terminal_costs);
  Vector visit_counts = Vector::Zero(stage.GetStateCount());
  const double rate_constant = task.z_learning().rate_constant();
  double sample_count = 0;
  for (const Id i : Range(entries.size())) {
    const Row& row = experience.rows[i];
    if (entries[i] == kNone) continue;
    ++sample_count;
    ++visit_counts[row.state];
    // The rate 1 / (1 + odds) is below 1, so one forbidden successor does not make a value
    // infinite.
    const double odds = rate_constant > 0 ? sample_count / rate_constant
                                          : visit_counts[row.state] / kVisitsAtHalfRate;
    const double weight =
        row.probability > 0
            ? stage.dynamics->transition_matrix.weights[entries[i]] / row.probability
            : 1;
    const double target =
        stage.costs[row.state] + row.cost + stage.discount * values[row.next] - std::log(weight);
    values[row.state] =
        ComputeSoftMinimum(values[row.state] - std::log(odds), target) + std::log1p(odds);
  }
  policy.values = values;
  policy.origin = Origin::kApproximate;
  for (const Id state : Range(stage.GetStateCount())) {
    policy.is_value_identified.push_back(stage.IsTerminal(state) ||
                                         (visit_counts[state] > 0 && values[state] < kInfinity));
  }
  v1::ZLearningReport& report = *result.report.mutable_finite()->mutable_z_learning();
  report.set_samples(static_cast<Id>(sample_count));
  report.set_unvisited_states(std::ranges::count(policy.is_value_identified, false));
  result.report.set_converged(true);
  result.report.set_sweeps(1);
  result.report.set_residual(ComputeBellmanResidual(policy));
  if (report.unvisited_states() > 0) {
    result.report.add_warnings(fmt::format(
        "The experience says nothing yet of {} of the states, whose status is outside_data.",
        report.unvisited_states()));
  }
  return result;
}

}  // namespace klplan::finite
