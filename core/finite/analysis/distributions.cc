#include "core/finite/analysis/distributions.h"

#include <fmt/format.h>

#include "core/finite/log_sum.h"
#include "core/finite/problem/queries.h"

namespace klplan::finite {
namespace {

constexpr Id kMaxForecastSteps = 1'000'000;
constexpr Id kMaxOpenEndedForecastSteps = 10'000;

absl::StatusOr<Vector> ReadInitialDistribution(
    const google::protobuf::Map<std::string, double>& start, const Names& states) {
  Vector probabilities = Vector::Zero(states.size());
  for (const auto& [name, probability] : start) {
    KLPLAN_TRY(const Id state, states.FindState(name));
    probabilities[state] = probability;
  }
  const double sum = probabilities.sum();
  if (probabilities.minCoeff() >= 0 && std::abs(sum - 1) <= kSumTolerance) {
    return Vector(probabilities / sum);
  }
  return MakeInvalidArgumentError(
      "The start's probabilities sum to {:.6g}. They must sum to 1, with none negative.", sum);
}

// The header has the time, and any likelihood.
absl::Status SendDistribution(const v1::Distribution& header, const Names& states,
                              const Vector& probabilities, const DistributionSink& send) {
  v1::Distribution chunk = header;
  for (const Id state : Range(states.size())) {
    if (probabilities[state] == 0) continue;
    if (chunk.names_size() == kMaxNamesPerMessage && !send(std::exchange(chunk, header))) break;
    chunk.add_names(std::string(states[state]));
    chunk.add_probabilities(probabilities[state]);
  }
  return send(chunk) ? absl::OkStatus() : absl::CancelledError();
}

absl::Status PropagateDistribution(const Policy& policy, const ForecastOptions& forecast,
                                   v1::Distribution header, const DistributionSink& send,
                                   const Progress& progress) {
  Vector current = forecast.start;
  PolicyOutput output;
  for (Id step_count = 0;; ++step_count) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    header.set_time(forecast.step + step_count);
    KLPLAN_CHECK(SendDistribution(header, policy.GetStateNames(), current, send));
    if (step_count == forecast.steps) return absl::OkStatus();
    Vector next = Vector::Zero(current.size());
    double nonterminal_probability = 0;
    for (const Id state : Range(current.size())) {
      if (current[state] == 0) continue;
      policy.ComputeAction(state, forecast.step + step_count, output);
      (output.outcomes.empty() ? next[state] : nonterminal_probability) += current[state];
      for (const auto& [to, probability] : output.outcomes)
        next[to] += current[state] * probability;
    }
    if (!forecast.steps && nonterminal_probability < 1e-9) return absl::OkStatus();
    if (!forecast.steps && step_count == kMaxOpenEndedForecastSteps) {
      return MakeFailedPreconditionError("After {} steps, {:.3g} of the runs go on. Give --steps.",
                                         step_count, nonterminal_probability);
    }
    current = std::move(next);
  }
}

absl::StatusOr<Ids> ReadSequence(const v1::EstimateRequest& request, const Rows& observations) {
  Ids sequence;
  for (const std::string& name : request.observations()) {
    if (sequence.emplace_back(observations.actions.Find(name)) != kNone) continue;
    return MakeInvalidArgumentError(
        "Observation {}, {:?}, is not in the emission model. Check its spelling.", sequence.size(),
        name.substr(0, 200));
  }
  if (!sequence.empty()) return sequence;
  for (Id upload = 0; const Row& row : observations.rows) {
    if (row.state != kNone) continue;
    if (std::exchange(upload, row.upload) != row.upload) sequence.clear();
    sequence.push_back(row.next);
  }
  if (!sequence.empty()) return sequence;
  return MakeFailedPreconditionError(
      "There are no observations. List them, or upload them with --role observations.");
}

// Builds the control problem whose state costs are the observations' negative log likelihoods.
absl::StatusOr<Problem> BuildDualProblem(const Model& chain, Rows observations, const Ids& sequence,
                                         double max_memory_bytes) {
  const Id size = chain.states->size();
  const double bytes = 2.0 * size * sizeof(double) * static_cast<double>(sequence.size());
  if (bytes > max_memory_bytes)
    return MakeMemoryLimitError("The estimate", bytes, max_memory_bytes);
  KLPLAN_CHECK(AnnotateStatus("The emission model", observations.ReindexStates(*chain.states)));
  KLPLAN_TRY(const Model emission_model,
             Model::Create(Kind::kChain, std::move(observations), max_memory_bytes));
  const SparseMatrix& emissions = emission_model.dynamics->transition_matrix;
  for (const Id state : Range(size)) {
    if (!emission_model.dynamics->HasNoTransitions(state)) continue;
    return MakeFailedPreconditionError(
        "State {} emits nothing. Upload `state,observation,probability` with --role observations.",
        chain.states->GetQuotedName(state));
  }
  const SparseMatrix sources =
      ComputeTranspose(emissions, emissions.weights, emission_model.actions->size());
  Problem dual;
  dual.model = chain;
  const auto drop_costs = [](std::shared_ptr<const TransitionModel>& dynamics) {
    dynamics = std::make_shared<TransitionModel>(dynamics->CopyWithoutCosts());
  };
  drop_costs(dual.model.dynamics);
  for (auto& [step, dynamics] : dual.model.dynamics_by_step) drop_costs(dynamics);
  dual.stage = {dual.model.dynamics, Vector::Zero(size), Vector::Constant(size, kNonTerminal)};
  dual.horizon = sequence.size() - 1;
  dual.costs_by_step.setConstant(size, dual.horizon + 1, kInfinity);
  for (const Id step : Range(sequence.size())) {
    if (sources.GetRowEntries(sequence[step]).empty()) {
      return MakeFailedPreconditionError("No state emits observation {}, {}. Check its spelling.",
                                         step + 1,
                                         emission_model.actions->GetQuotedName(sequence[step]));
    }
    for (const Id entry : sources.GetRowEntries(sequence[step])) {
      dual.costs_by_step(sources.columns[entry], step) = -std::log(sources.weights[entry]);
    }
  }
  dual.final_costs = dual.costs_by_step.col(dual.horizon);
  return dual;
}

double ReduceSoftMinimum(const Vector& costs) {
  double soft_minimum = kInfinity;
  for (const double cost : costs) soft_minimum = ComputeSoftMinimum(soft_minimum, cost);
  return soft_minimum;
}

// Eigen's own exp does not give zero at minus infinity.
Vector ConvertToProbabilities(const Vector& costs, double total) {
  return costs.unaryExpr([&](double cost) { return std::exp(total - cost); });
}

absl::Status RunForwardFilter(const Problem& dual, Vector negative_log_probability,
                              const DistributionSink& send, const Progress& progress) {
  v1::Distribution header;
  for (const Id step : Range(dual.horizon + 1)) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    negative_log_probability += dual.costs_by_step.col(step);
    const double total = ReduceSoftMinimum(negative_log_probability);
    if (total == kInfinity) {
      return MakeFailedPreconditionError(
          "Observation {} is impossible after those before it, under this model.", step + 1);
    }
    header.set_time(step);
    header.set_log_likelihood(header.log_likelihood() - total);
    KLPLAN_CHECK(SendDistribution(header, dual.GetStateNames(),
                                  ConvertToProbabilities(negative_log_probability, total), send));
    const SparseMatrix& transitions = dual.model.GetDynamics(step).transition_matrix;
    Vector next = Vector::Constant(negative_log_probability.size(), kInfinity);
    for (const Id state : Range(transitions.GetRowCount())) {
      for (const Id entry : transitions.GetRowEntries(state)) {
        double& sum = next[transitions.columns[entry]];
        sum = ComputeSoftMinimum(
            sum, negative_log_probability[state] - total - std::log(transitions.weights[entry]));
      }
    }
    negative_log_probability = std::move(next);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ForecastOptions> ForecastOptions::Read(const v1::ForecastRequest& request,
                                                      const Policy& policy) {
  if (request.start().empty() || !request.state().empty() || request.has_seconds()) {
    return MakeInvalidArgumentError(
        "A finite model's forecast starts from states by name, and counts `steps`.");
  }
  ForecastOptions forecast;
  KLPLAN_TRY(forecast.start, ReadInitialDistribution(request.start(), policy.GetStateNames()));
  KLPLAN_TRY(forecast.step, policy.ConvertTimeToStep(request.time()));
  if (request.has_steps()) forecast.steps = request.steps();
  if (const Id remaining_steps = policy.problem.horizon - forecast.step;
      policy.problem.horizon > 0) {
    forecast.steps = std::min(forecast.steps.value_or(remaining_steps), remaining_steps);
  }
  if (forecast.steps > kMaxForecastSteps) {
    return MakeInvalidArgumentError("A forecast is at most {} steps.", kMaxForecastSteps);
  }
  if (!forecast.steps && !policy.problem.stage.terminal_costs.array().isFinite().any()) {
    return MakeInvalidArgumentError(
        "This task's runs never end. Say how far to look with --steps.");
  }
  return forecast;
}

absl::Status ListDistributions(const v1::ForecastRequest& request, const Policy& policy,
                               const DistributionSink& send, const Progress& progress) {
  KLPLAN_TRY(const ForecastOptions forecast, ForecastOptions::Read(request, policy));
  return PropagateDistribution(policy, forecast, {}, send, progress);
}

absl::Status EstimateStates(const v1::EstimateRequest& request, const Model& chain,
                            Rows observations, const DistributionSink& send,
                            const SolveContext& context) {
  const Names& states = *chain.states;
  Vector prior = Vector::Constant(states.size(), 1.0 / states.size());
  if (!request.start().empty()) {
    KLPLAN_TRY(prior, ReadInitialDistribution(request.start(), states));
  }
  const Vector negative_log_probability =
      prior.unaryExpr([](double probability) { return -std::log(probability); });
  KLPLAN_TRY(const Ids sequence, ReadSequence(request, observations));
  Policy policy;
  KLPLAN_TRY(policy.problem,
             BuildDualProblem(chain, std::move(observations), sequence, context.max_memory_bytes));
  if (request.filter())
    return RunForwardFilter(policy.problem, negative_log_probability, send, context.progress);

  KLPLAN_TRY(policy.values, RunBackwardPass(policy.problem, context.progress));
  const Vector posterior = negative_log_probability + policy.values.col(0);
  const double total = ReduceSoftMinimum(posterior);
  // The forward pass identifies the first observation of zero probability.
  if (total == kInfinity) {
    const auto discard = [](const v1::Distribution& /*chunk*/) { return true; };
    return RunForwardFilter(policy.problem, negative_log_probability, discard, context.progress);
  }
  v1::Distribution header;
  header.set_log_likelihood(-total);
  return PropagateDistribution(
      policy, {ConvertToProbabilities(posterior, total), 0, policy.problem.horizon}, header, send,
      context.progress);
}

}  // namespace klplan::finite
