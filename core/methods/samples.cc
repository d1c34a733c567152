#include "core/methods/samples.h"

#include <numbers>

#include <absl/time/clock.h>

#include "core/base/parallel.h"
#include "core/policy/smooth_value_functions.h"
#include "core/solvers/lattice/lattice_solution.h"
#include "core/solvers/regulator_design.h"

namespace klplan {
namespace {

constexpr Index kMaxSamplePointCount = 2000;
constexpr Index kMaxBasisRank = 400;
constexpr std::array kSampleWidths = {1.3, 0.9, 0.6};  // In units of EncodeRanges.
// Regularisers, scaled by the range traversal time.
constexpr std::array kRegularizerCandidates = {3e-3, 1e-4, 1e-5, 1e-6};
constexpr int kMaxSampleImprovementCount = 80;

// What does not depend on the kernel.
struct SamplePoints {
  SamplePoints(const Problem& problem, const TransitionSample& sample);
  Index size() const { return inputs.rows(); }

  Encoder encoder;
  Matrix inputs;      // Of each transition, a row each.
  Matrix successors;  // Their features, with those of the actions at zero.
  std::vector<Matrix>
      query_inputs;  // By grid point: the inputs at which each successor takes its weights.
  Matrix costs;      // Of a step from each successor (rows), by grid point.
  std::vector<std::pair<Index, double>> exits;  // The terminal successors, with their costs.
};

SamplePoints::SamplePoints(const Problem& problem, const TransitionSample& sample)
    : encoder(EncodeRanges(problem.spaces.state)) {
  const Spaces& spaces = problem.spaces;
  for (const Input& input : problem.dynamics.encoder.actions) {
    const ActionAxis& axis = spaces.action.axes[input.index];
    // A step is nearly linear in its action, so the kernel is wide along it.
    encoder.actions.push_back(
        {input.index, Input::Form::kLinear, input.offset, 0.3 / (axis.max - axis.min)});
  }
  const std::vector<Index> rows = Subsample(sample.size(), kMaxSamplePointCount);
  inputs.resize(std::ssize(rows), encoder.size());
  successors.setZero(size(), encoder.size());
  query_inputs.assign(problem.actions.size(), inputs);
  costs.resize(size(), problem.actions.size());
  StepEvaluator step_evaluator(problem);
  KnownInputModel known_inputs(spaces);
  ActionGridPredictions grid_predictions(problem);
  // A driven action has no samples of its own: it moves the state that the weights are taken at.
  const auto encode = [&](const BoundedVector& state, const BoundedVector& action) {
    Eigen::RowVectorXd features(encoder.size());
    BoundedVector driven_state = state + known_inputs.ComputeIncrement(state, action);
    spaces.state.WrapAndClamp(driven_state);
    encoder.Encode(driven_state, action, features.data());
    return features;
  };
  for (Index i = 0; i < size(); ++i) {
    inputs.row(i) = encode(sample.states.col(rows[i]), sample.actions.col(rows[i]));
    BoundedVector state = sample.states.col(rows[i]) + sample.increments.col(rows[i]);
    spaces.state.Wrap(state);
    if (const std::optional<double> terminal_cost = step_evaluator.costs().EvaluateExitCost(state))
      exits.emplace_back(i, *terminal_cost);
    spaces.state.WrapAndClamp(state);
    successors.row(i).head(encoder.CountStateFeatures()) =
        encode(state, BoundedVector::Zero(spaces.action.size())).head(encoder.CountStateFeatures());
    step_evaluator.PredictGridActions(state, grid_predictions);
    const double penalty =
        problem.penalty_weights.time +
        (step_evaluator.costs().IsForbidden(state) ? problem.penalty_weights.forbidden : 0);
    for (int grid_index = 0; grid_index < problem.actions.size(); ++grid_index) {
      const StepPrediction prediction = grid_predictions.Interpolate({.grid_index = grid_index});
      query_inputs[grid_index].row(i) = encode(state, prediction.action);
      costs(i, grid_index) =
          (step_evaluator.EvaluateRunningCost(state, prediction.action) + penalty +
           ComputeUncertaintyPenalty(problem.penalty_weights.uncertainty, prediction.uncertainty)) *
          spaces.dt;
    }
  }
}

// Kernel ridge regression, with a free constant so that the weights sum to one.
class KernelSmoother {
 public:
  KernelSmoother(const Kernel& kernel, const Matrix& inputs)
      : basis_(
            Basis::SelectCentres(inputs, kernel, 1e-6, std::min(kMaxBasisRank, inputs.rows() / 3))),
        features_(basis_.ComputeFeatures(inputs)),
        sums_(features_, Matrix(inputs.rows(), 0), Vector::Ones(inputs.rows())) {}

  const Basis& basis() const { return basis_; }
  // From values at the inputs to the coefficients of the features.
  Matrix ComputeCoefficientMap(double regulariser) const {
    return RidgeRegularization{1, 0, regulariser * static_cast<double>(features_.rows())}.Solve(
        sums_.gram, features_.transpose());
  }

 private:
  Basis basis_;
  Matrix features_;
  NormalEquations sums_;
};

class SampleBellmanOperator final : public BellmanOperator {
 public:
  // alpha(y, u)' v = asked[u].row(y) * coefficients * v.
  SampleBellmanOperator(const SamplePoints& points, const std::vector<Matrix>& query_inputs,
                        const Matrix& coefficients, double discount, double min_value)
      : points_(points),
        query_inputs_(query_inputs),
        min_value_(min_value),
        coefficients_(discount * coefficients),
        chosen_(points.size(), coefficients_.rows()),
        costs_(points.size()) {}

  void ApplyOptimalityOperator(const Vector& values, Vector& next) override {
    const Vector expected = coefficients_ * values;
    Matrix options = points_.costs;
    for (Index grid_index = 0; grid_index < options.cols(); ++grid_index)
      options.col(grid_index) += query_inputs_[grid_index] * expected;
    for (Index i = 0; i < options.rows(); ++i) {
      Index best = 0;
      next[i] = std::max(options.row(i).minCoeff(&best), min_value_);
      chosen_.row(i) = query_inputs_[best].row(i);
      costs_[i] = points_.costs(i, best);
    }
    for (const auto& [i, terminal_cost] : points_.exits) {
      chosen_.row(i).setZero();
      next[i] = costs_[i] = terminal_cost;
    }
  }

  void ApplyPolicyOperator(const Vector& values, Vector& next) override {
    next = (costs_ + chosen_ * (coefficients_ * values)).cwiseMax(min_value_);
  }

 private:
  const SamplePoints& points_;
  const std::vector<Matrix>& query_inputs_;
  double min_value_;
  Matrix coefficients_;
  Matrix chosen_;
  Vector costs_;
};

std::vector<Kernel> MakeCandidateKernels(const Spaces& spaces, const Encoder& encoder) {
  if (!spaces.kernel.widths.empty()) return {MakeUserKernel(encoder, spaces)};
  std::vector<Kernel> kernels;
  kernels.reserve(kSampleWidths.size());
  for (const double width : kSampleWidths) {
    kernels.push_back({GetKernelType(spaces.kernel.kind),
                       Vector::Constant(encoder.size(), 1 / (std::numbers::sqrt2 * width))});
  }
  return kernels;
}

// Solves under one kernel, with each regulariser.
absl::StatusOr<std::vector<ValueSolution>> SolveOnPoints(
    const PreparedProblem& prepared, const SamplePoints& points, const Kernel& kernel,
    const std::vector<double>& regularisers, double max_memory_bytes, const Progress& progress) {
  const Problem& problem = *prepared.problem;
  const KernelSmoother weights(kernel, points.inputs);
  const Index features = 1 + points.encoder.size() + weights.basis().size();
  if (const auto bytes = static_cast<double>(sizeof(double) * points.costs.size() * features);
      bytes > max_memory_bytes) {
    return MakeError(
        absl::StatusCode::kResourceExhausted,
        "The weights of {} sample points under {} actions need {:.0f} MiB of memory. Use "
        "fewer actions, or raise the server's --solve-memory-mb.",
        points.size(), points.query_inputs.size(), std::ceil(bytes / (1024 * 1024)));
  }
  std::vector<Matrix> query_inputs;
  query_inputs.reserve(points.query_inputs.size());
  for (const Matrix& inputs : points.query_inputs)
    query_inputs.push_back(weights.basis().ComputeFeatures(inputs));
  // A query looks ahead through the model, into the same regression of the values on the state.
  const Index states = points.encoder.CountStateFeatures();
  const KernelSmoother value_function(
      {kernel.kernel_type, kernel.inverse_length_scales.head(states)},
      points.successors.leftCols(states));
  ConvergenceCriteria criteria(prepared, 1);
  criteria.options.max_improvements = kMaxSampleImprovementCount;

  // Without discounting, signed weights can drive values below the minimum attainable cost.
  const bool bounded = problem.task.spec.has_first_exit() && prepared.scales.min_running_cost >= 0;
  const double min_value =
      bounded ? prepared.scales.min_terminal_cost : -std::numeric_limits<double>::infinity();

  std::vector<ValueSolution> solutions;
  Vector values = Vector::Zero(points.size());
  for (const double regulariser : regularisers) {
    SampleBellmanOperator bellman_operator(points, query_inputs,
                                           weights.ComputeCoefficientMap(regulariser),
                                           problem.task.discount, min_value);
    KLPLAN_TRY(IterationReport iteration,
               Iterate(bellman_operator, criteria.options, values, progress));
    criteria.NormalizeResiduals(iteration);
    if (!iteration.converged) values.setZero();
    KernelMap map = value_function.basis().MakeKernelMap(
        {points.encoder.states, {}}, value_function.ComputeCoefficientMap(regulariser) * values);
    solutions.push_back({std::make_shared<KernelValueFunction>(
                             problem.spaces.state, problem.penalty_weights.outside, std::move(map)),
                         iteration, !points.exits.empty()});
    if (!iteration.converged) break;  // Less smoothing would be no more stable.
  }
  return solutions;
}

}  // namespace

absl::StatusOr<SolveResult> SolveOnSamples(const PreparedProblem& prepared,
                                           const TransitionSample& sample,
                                           const ResourceLimits& limits, const Progress& progress) {
  const Spaces& spaces = prepared.problem->spaces;
  const SamplePoints points(*prepared.problem, sample);
  if (!points.costs.allFinite())
    return MakeInvalidArgumentError("The cost is not finite at some of the sample points.");
  std::vector<double> regularisers = {spaces.kernel.regulariser};
  if (spaces.kernel.regulariser == 0) {
    regularisers.clear();
    for (const double smoothing : kRegularizerCandidates)
      regularisers.push_back(smoothing * 10 / prepared.scales.traversal_steps);
  }
  PolicySelector selector(prepared, progress);
  for (const Kernel& kernel : MakeCandidateKernels(spaces, points.encoder)) {
    progress.Report(fmt::format("planning on {} sample points", points.size()));
    KLPLAN_TRY(
        const std::vector<ValueSolution> solutions,
        SolveOnPoints(prepared, points, kernel, regularisers, limits.max_memory_bytes, progress));
    for (size_t i = 0; i < solutions.size(); ++i) {
      const double width = GetKernelWidths(points.encoder, spaces, kernel).front();
      KLPLAN_CHECK(
          selector
              .OfferSolution(
                  fmt::format("{} sample points, width {:.3g} along {}, regulariser {:.1e}",
                              points.size(), width, spaces.state.axes[0].name, regularisers[i]),
                  solutions[i], kPreferNeither)
              .status());
    }
    if (absl::Now() > limits.deadline) break;
  }
  KLPLAN_CHECK(OfferRegulator(selector, progress));
  return selector.ValidateIncumbent();
}

}  // namespace klplan
