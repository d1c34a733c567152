#include "core/methods/expert_fit.h"

#include <numbers>

#include <Eigen/LU>
#include <Eigen/QR>

#include "core/base/statistics.h"
#include "core/embedding/expectation.h"
#include "core/policy/smooth_value_functions.h"

namespace klplan {
namespace {

constexpr std::array kExpertWidths = {3.0, 1.5, 0.8, 0.45, 0.25};  // In units of EncodeRanges.
constexpr Index kMaxExpertCentreCount = 300;
constexpr Index kMaxExpertRowCount = 200'000;
constexpr Index kExpertBlockCount = 16;
constexpr Index kMaxExpertChunkSize = 2048;
constexpr int kCostVarianceSampleCount = 1500;

// The increment per unit of each action.
Matrix EstimateActionJacobian(const Problem& problem, Predictor& predictor,
                              const BoundedVector& state, const BoundedVector& action) {
  Matrix jacobian(state.size(), action.size());
  for (Index i = 0; i < action.size(); ++i) {
    const Vector& level = problem.actions.levels()[i];
    const BoundedVector perturbation =
        BoundedVector::Unit(action.size(), i) * (level[1] - level[0]) / 4;
    jacobian.col(i) = (predictor.PredictIncrement(state, action + perturbation) -
                       predictor.PredictIncrement(state, action - perturbation)) /
                      (2 * perturbation[i]);
  }
  return jacobian;
}

double ComputeSquaredError(const NormalEquations& sums, const Vector& coefficients) {
  return sums.squares[0] +
         coefficients.dot(sums.gram.selfadjointView<Eigen::Lower>() * coefficients -
                          2 * sums.moments);
}

}  // namespace

std::vector<BoundedVector> MakeSigmaPoints(const Dynamics& dynamics, const BoundedVector& state,
                                           const BoundedVector& mean) {
  const Matrix root =
      std::sqrt(state.size()) * ComputeMatrixSquareRoot(dynamics.ComputeNoiseCovariance(state));
  std::vector<BoundedVector> points;
  for (Index i = 0; i < root.cols(); ++i)
    points.insert(points.end(), {mean + root.col(i), mean - root.col(i)});
  return points;
}

ExpertFit::ExpertFit(const Problem& problem)
    : problem_(&problem),
      encoder_(EncodeRanges(problem.spaces.state)),
      root_(problem.kl_precision.inverse().llt().matrixL()) {}

Matrix ExpertFit::ComputeFeatures(const std::vector<BoundedVector>& states) const {
  Matrix inputs(encoder_.size(), states.size());
  for (Index i = 0; i < inputs.cols(); ++i) encoder_.Encode(states[i], {}, inputs.col(i).data());
  return basis_.ComputeFeatures(inputs.transpose());
}

Matrix ExpertFit::ComputeActionFeatures(const std::vector<BoundedVector>& states,
                                        const std::vector<BoundedVector>& actions) const {
  const Spaces& spaces = problem_->spaces;
  const Index count = std::ssize(states);
  Predictor predictor(spaces, problem_->dynamics);
  std::vector<BoundedVector> forward_states(count * root_.cols());
  std::vector<BoundedVector> backward_states = forward_states;
  Vector lengths(forward_states.size());
  for (Index i = 0; i < count; ++i) {
    const BoundedVector action = actions.empty() ? spaces.action.GetSafeAction() : actions[i];
    const BoundedVector end = states[i] + predictor.PredictIncrement(states[i], action);
    const Matrix directions =
        EstimateActionJacobian(*problem_, predictor, states[i], action) * root_;
    for (Index j = 0; j < directions.cols(); ++j) {
      const double length = lengths[j * count + i] =
          1e-3 / (directions.col(j).cwiseQuotient(spaces.state.GetWidths()).norm() + 1e-100);
      forward_states[j * count + i] = end + length * directions.col(j);
      backward_states[j * count + i] = end - length * directions.col(j);
    }
  }
  return (problem_->task.discount / (2 * spaces.dt) * lengths.cwiseInverse()).asDiagonal() *
         (ComputeFeatures(backward_states) - ComputeFeatures(forward_states));
}

std::array<NormalEquations, 2> ExpertFit::SumHalves(const Transitions& expert, bool logged) const {
  const Spaces& spaces = problem_->spaces;
  const std::vector<Index> rows = Subsample(expert.size(), kMaxExpertRowCount);
  const Index chunk =
      std::clamp<Index>(std::ssize(rows) / kExpertBlockCount, 1, kMaxExpertChunkSize);
  const NormalEquations zero_sums(1 + encoder_.size() + basis_.size(), 1);
  std::array<NormalEquations, 2> halves = {zero_sums, zero_sums};
  Predictor predictor(spaces, problem_->dynamics);
  const BoundedVector per_width = spaces.state.GetWidths().cwiseInverse();
  for (Index begin = 0; begin < std::ssize(rows); begin += chunk) {
    std::vector<BoundedVector> states;
    std::vector<BoundedVector> actions;
    Matrix targets(std::min(chunk, std::ssize(rows) - begin), root_.cols());
    for (Index i = 0; i < targets.rows(); ++i) {
      const BoundedVector& state = states.emplace_back(expert.state(rows[begin + i]));
      BoundedVector action = actions.emplace_back(expert.action(rows[begin + i]));
      if (!logged) {
        const BoundedVector noise_sample =
            expert.increment(rows[begin + i]) - predictor.PredictIncrement(state, action);
        action +=
            (per_width.asDiagonal() * EstimateActionJacobian(*problem_, predictor, state, action))
                .colPivHouseholderQr()
                .solve(noise_sample.cwiseProduct(per_width));
      }
      targets.row(i) = root_.triangularView<Eigen::Lower>().solve(action);
    }
    halves[begin / chunk % 2].Add(
        {ComputeActionFeatures(states, actions), targets.reshaped(), Vector::Ones(targets.size())});
  }
  return halves;
}

absl::StatusOr<ExpertFit> ExpertFit::Create(const Problem& problem, const Transitions& expert,
                                            const Progress& progress) {
  ExpertFit fit(problem);
  fit.rows_ = static_cast<double>(std::min(expert.size(), kMaxExpertRowCount) * fit.root_.cols());
  const std::vector<Index> rows = Subsample(expert.size(), kMaxCentres);
  Matrix candidates(fit.encoder_.size(), rows.size());
  bool logged = false;
  for (Index i = 0; i < candidates.cols(); ++i) {
    fit.encoder_.Encode(expert.state(rows[i]), {}, candidates.col(i).data());
    logged |= !expert.action(rows[i]).isZero(0);
  }
  ExpertFit best = fit;
  double min_error = std::numeric_limits<double>::infinity();
  for (const double width : kExpertWidths) {
    KLPLAN_CHECK(progress.CheckNotCancelled());
    progress.Report(fmt::format("inferring the cost-to-go at width {}", width));
    fit.basis_ = Basis::SelectCentres(candidates.transpose(),
                                      {.inverse_length_scales = Vector::Constant(
                                           candidates.rows(), 1 / (std::numbers::sqrt2 * width))},
                                      1e-7, kMaxExpertCentreCount);
    const auto [first, second] = fit.SumHalves(expert, logged);
    fit.sums_ = NormalEquations(first).Add(second);
    const double previous_error = min_error;
    for (int exponent = 0; exponent >= -10; --exponent) {
      fit.penalty_ = {0, 0, std::pow(10.0, exponent) * fit.sums_.gram.diagonal().maxCoeff()};
      const double error =
          ComputeSquaredError(first, fit.penalty_.Solve(second.gram, second.moments)) +
          ComputeSquaredError(second, fit.penalty_.Solve(first.gram, first.moments));
      if (error < min_error) {
        min_error = error;
        best = fit;
      }
    }
    if (min_error == previous_error) break;
  }
  if (!std::isfinite(min_error))
    return MakeFailedPreconditionError(
        "The expert's transitions give no finite fit. Look for wild numbers in them.");
  best.coefficients_ = best.penalty_.Solve(best.sums_.gram, best.sums_.moments);
  return best;
}

Matrix ExpertFit::PredictActions(const std::vector<BoundedVector>& states) const {
  const Vector standard = ComputeActionFeatures(states, {}) * coefficients_;
  return root_ * standard.reshaped(states.size(), root_.cols()).transpose();
}

Vector ExpertFit::ComputeRelativeErrors(const std::vector<BoundedVector>& states) const {
  const double residual = std::max(ComputeSquaredError(sums_, coefficients_), 0.0);
  const Matrix whitened = penalty_.Factorize(sums_.gram)
                              .triangularView<Eigen::Lower>()
                              .solve(ComputeActionFeatures(states, {}).transpose());
  const Vector variances =
      whitened.colwise().squaredNorm() * residual / std::max(sums_.squares[0] - residual, 1e-300);
  // Far from the centres the features decay, and with them that variance.
  const Vector residual_variances =
      1 - ComputeFeatures(states).rightCols(basis_.size()).rowwise().squaredNorm().array();
  return (variances.reshaped(states.size(), root_.cols()).rowwise().sum() +
          residual_variances.cwiseMax(0))
      .cwiseSqrt();
}

void ExpertFit::MinimizeCostVariance() {
  const Spaces& spaces = problem_->spaces;
  std::vector<BoundedVector> probes(kCostVarianceSampleCount);
  for (int i = 0; i < kCostVarianceSampleCount; ++i)
    probes[i] = spaces.state.MapFromUnitCube(GetLowDiscrepancyPoint(i, spaces.state.size()));
  const Vector weights =
      (ComputeRelativeErrors(probes).array() < UncertaintyTable::kOutOfDistributionThreshold)
          .cast<double>();
  if (weights.sum() < 2) return;
  const Matrix actions = PredictActions(probes);
  Predictor predictor(spaces, problem_->dynamics);
  // The cost of a step is rows * coefficients - control_costs.
  Matrix rows = ComputeFeatures(probes);
  Vector control_costs(kCostVarianceSampleCount);
  for (int i = 0; i < kCostVarianceSampleCount; ++i) {
    const BoundedVector mean = probes[i] + predictor.PredictIncrement(probes[i], actions.col(i));
    rows.row(i) -=
        problem_->task.discount *
        ComputeFeatures(MakeSigmaPoints(problem_->dynamics, probes[i], mean)).colwise().mean();
    control_costs[i] = actions.col(i).dot(problem_->kl_precision * actions.col(i)) / 2 * spaces.dt;
  }
  rows.rowwise() -= (weights.transpose() * rows / weights.sum()).eval();
  const NormalEquations variance_sums(rows, control_costs, weights);
  const double error = ComputeSquaredError(sums_, coefficients_);
  const double max_error = error * (1 + 5 / rows_) + 1e-6 * (sums_.squares[0] - error);
  for (int exponent = 0; exponent >= -16; --exponent) {
    NormalEquations combined_sums = sums_;
    combined_sums.Add(variance_sums,
                      std::pow(3.0, exponent) * sums_.gram.trace() / variance_sums.gram.trace());
    if (const Vector candidate = penalty_.Solve(combined_sums.gram, combined_sums.moments);
        ComputeSquaredError(sums_, candidate) <= max_error) {
      coefficients_ = candidate;
      return;
    }
  }
}

// Of the steps' parts along the actions, which have the variance Sigma0 / dt.
void ExpertFit::Describe(v1::InverseReport& report) const {
  const double dt = problem_->spaces.dt;
  const auto actions = static_cast<double>(root_.cols());
  const auto likelihood = [&](double squares) {
    return actions * (std::log(dt / (2 * std::numbers::pi)) - dt * squares / rows_) / 2 -
           root_.diagonal().array().log().sum();
  };
  report.set_log_likelihood(likelihood(ComputeSquaredError(sums_, coefficients_)));
  report.set_passive_log_likelihood(likelihood(sums_.squares[0]));
}

}  // namespace klplan
