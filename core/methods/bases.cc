#include "core/methods/bases.h"

#include <random>

#include <Eigen/Cholesky>
#include <absl/time/clock.h>

#include "core/base/parallel.h"
#include "core/base/statistics.h"
#include "core/embedding/ridge.h"
#include "core/policy/bases_value_function.h"
#include "core/policy/smooth_value_functions.h"
#include "core/solvers/regulator_design.h"

namespace klplan {
namespace {

constexpr int kDefaultBasisCount = 40;
constexpr Index kMaxParameterCount = 2500;
constexpr Index kStatesPerParameter = 5;
constexpr int kBackupsPerRound = 4;
constexpr int kMinRoundCount = 5;
constexpr int kMaxRoundCount = 12;
constexpr int kControlStepsPerBackup = 8;
constexpr double kBackupsPerTraversal = 4;
constexpr int kNewtonStepsPerBackup = 3;
constexpr double kTemperature = 1.5;  // In costs of one backup.
constexpr double kInitialInverseLengthScale = 0.5;
constexpr double kMinDamping = 1e-4;
constexpr double kJitter = 0.025;                // Of each range.
constexpr double kBellmanResidualTolerance = 1;  // Of the cost of one backup.

int GetMaxBasisCount(const StateSpace& space) {
  return static_cast<int>(std::min<Index>(
      BasesValueFunction::kMaxBasisCount,
      kMaxParameterCount / BasesValueFunction::CountParameters(EncodeRanges(space).size())));
}

int GetBasisCount(const Problem& problem) {
  const uint32_t requested_count = problem.task.spec.bases().count();
  return requested_count > 0 ? static_cast<int>(requested_count)
                             : std::min(kDefaultBasisCount, GetMaxBasisCount(problem.spaces.state));
}

// The Bellman equation at the collocation states.
struct Collocation {
  std::vector<BoundedVector> states;
  Vector targets;
  Vector weights;
};

class BasesSearch {
 public:
  BasesSearch(const PreparedProblem& prepared, RolloutOptions options, const Progress& progress)
      : problem_(prepared.problem),
        space_(problem_->spaces.state),
        progress_(progress),
        backup_(std::move(options)),
        costs_(Costs::Create(problem_->task.spec, problem_->spaces).value()) {
    const double steps = prepared.scales.traversal_steps / kBackupsPerTraversal;
    backup_.loop.action_repeat_steps = static_cast<int>(std::ceil(steps / kControlStepsPerBackup));
    backup_.control_step_count =
        static_cast<int>(std::ceil(steps / backup_.loop.action_repeat_steps));
    backup_.loop.includes_delay = false;
    backup_.min_terminal_cost = backup_.failure_cost = 0;
    backup_.cost_limit_factor = std::numeric_limits<double>::infinity();
    backup_.state_sample_count = 1;
    backup_.computes_control_variate = true;
    backup_cost_ = prepared.scales.running_cost_scale * problem_->spaces.dt *
                   backup_.loop.action_repeat_steps * backup_.control_step_count;
    if (problem_->task.spec.has_discounted()) backup_.min_running_cost = 0;
    InitializeBases(
        GetBasisCount(*problem_),
        backup_cost_ * kTemperature +
            (prepared.scales.max_terminal_cost - prepared.scales.min_terminal_cost) / 10);
  }

  // `runs` are the policy's latest rollouts.
  absl::StatusOr<ValueSolution> RunRound(const RolloutResults& runs) {
    IterationReport report;
    for (report.sweeps = 0; report.sweeps < kBackupsPerRound; ++report.sweeps) {
      KLPLAN_TRY(const Collocation collocation, ComputeBackupTargets(runs));
      report.residual =
          report.residuals.emplace_back(ComputeBellmanResidual(collocation) / backup_cost_);
      for (int step = 0; step < kNewtonStepsPerBackup; ++step)
        TakeLevenbergMarquardtStep(collocation);
    }
    report.converged = report.residual < kBellmanResidualTolerance;
    return ValueSolution{value_function_, report, any_exit_};
  }

 private:
  // Isotropic bases that cover the ranges, fitted to a constant.
  void InitializeBases(int count, double temperature) {
    const Encoder encoder = EncodeRanges(space_);
    const double inverse_length_scale =
        kInitialInverseLengthScale * std::pow(count, 1.0 / space_.size());
    Matrix parameters = Matrix::Zero(BasesValueFunction::CountParameters(encoder.size()), count);
    Vector mean(encoder.size());
    for (int basis = 0; basis < count; ++basis) {
      Encoder::Encode(encoder.states,
                      space_.MapFromUnitCube(GetLowDiscrepancyPoint(basis, space_.size())),
                      mean.data());
      for (Index i = 0, row = 1; i < mean.size(); row += 2 + i++) {
        parameters(row, basis) = inverse_length_scale * mean[i];
        parameters(row + 1 + i, basis) = inverse_length_scale;
      }
    }
    value_function_ = std::make_shared<BasesValueFunction>(
        space_, problem_->penalty_weights.outside, parameters, temperature);
    Collocation flat{SampleCollocationStates({}), {}, {}};
    flat.targets.setZero(std::ssize(flat.states));
    flat.weights.setOnes(flat.targets.size());
    for (int step = 0; step < kNewtonStepsPerBackup; ++step) TakeLevenbergMarquardtStep(flat);
  }

  // Half of the states are quasi-uniform over the ranges, and half are near the rollouts.
  std::vector<BoundedVector> SampleCollocationStates(const RolloutResults& runs) {
    const Index count =
        kStatesPerParameter * std::max<Index>(value_function_->parameters().size(), 200);
    std::normal_distribution<double> jitter(0, kJitter);
    std::vector<BoundedVector> states;
    for (Index i = 0; std::ssize(states) < count; ++i) {
      BoundedVector state = space_.MapFromUnitCube(
          GetLowDiscrepancyPoint(static_cast<int>(random_() % 1'000'000), space_.size()));
      if (i % 2 == 1 && !runs.empty()) {
        // Rollouts converge to similar states, so early states are sampled more often.
        const std::vector<BoundedVector>& visited = runs[random_() % runs.size()].states;
        state = visited[std::min(random_() % visited.size(), random_() % visited.size())];
        for (int axis = 0; axis < space_.size(); ++axis)
          state[axis] += jitter(random_) * space_.axes[axis].width();
      }
      space_.WrapAndClamp(state);
      if (i > 20 * count || !costs_.EvaluateExitCost(state)) states.push_back(state);
    }
    return states;
  }

  absl::StatusOr<Collocation> ComputeBackupTargets(const RolloutResults& runs) {
    backup_.initial_states = SampleCollocationStates(runs);
    backup_.seed = random_();
    KLPLAN_TRY(const RolloutResults backups,
               SimulateRollouts({problem_, value_function_, {}, {}}, backup_, progress_));
    Vector targets(std::ssize(backups));
    for (Index i = 0; i < targets.size(); ++i) {
      const RolloutResult& run = backups[i];
      any_exit_ |= run.HasExited();
      targets[i] = run.excess_cost - run.control_variate + run.remaining_cost;
    }
    if (problem_->task.spec.has_average()) targets.array() -= targets.minCoeff();
    // As in the desirability, states with low values get the largest weights.
    const Eigen::ArrayXd relative_values = targets.array() - targets.minCoeff();
    const double median_value = ComputeQuantile(relative_values, 0.5) + backup_cost_;
    return Collocation{backup_.initial_states, targets,
                       1 / (1 + (relative_values / median_value).square())};
  }

  static Vector ComputeResiduals(const BasesValueFunction& value_function,
                                 const Collocation& collocation) {
    Vector residuals = collocation.targets;
    for (Index i = 0; i < residuals.size(); ++i)
      residuals[i] -= value_function.Evaluate(collocation.states[i]);
    return residuals;
  }

  // The typical residual, less any constant that the criterion allows.
  double ComputeBellmanResidual(const Collocation& collocation) const {
    Vector residuals = ComputeResiduals(*value_function_, collocation);
    if (!problem_->task.can_exit()) residuals.array() -= ComputeQuantile(residuals, 0.5);
    return ComputeRobustDeviation(residuals.cwiseProduct(collocation.weights));
  }

  // One Gauss-Newton step with Levenberg damping.
  void TakeLevenbergMarquardtStep(const Collocation& collocation) {
    const Matrix& parameters = value_function_->parameters();
    Matrix jacobian(parameters.size(), collocation.targets.size());
    Vector residuals = collocation.targets;
    ParallelFor(residuals.size(), 64, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        residuals[i] -=
            value_function_->Differentiate(collocation.states[i], jacobian.col(i).data());
    });
    const NormalEquations sums(jacobian.transpose(), residuals, collocation.weights.cwiseAbs2());
    for (int attempt = 0; attempt < 8; ++attempt, damping_ *= 5) {
      const Matrix step = RidgeRegularization{0, 0, damping_ * sums.gram.diagonal().mean()}.Solve(
          sums.gram, sums.moments);
      auto candidate = std::make_shared<BasesValueFunction>(
          space_, problem_->penalty_weights.outside,
          parameters + step.reshaped(parameters.rows(), parameters.cols()),
          value_function_->temperature());
      if (ComputeResiduals(*candidate, collocation)
              .cwiseProduct(collocation.weights)
              .squaredNorm() < sums.squares[0]) {
        value_function_ = std::move(candidate);
        damping_ = std::max(damping_ / 4, kMinDamping);
        return;
      }
    }
    damping_ = 1;
  }

  std::shared_ptr<const Problem> problem_;
  const StateSpace& space_;
  const Progress& progress_;
  RolloutOptions backup_;
  double backup_cost_ = 0;
  Costs costs_;
  std::mt19937_64 random_{kDefaultBasisCount};
  std::shared_ptr<const BasesValueFunction> value_function_;
  double damping_ = 1;
  bool any_exit_ = false;
};

}  // namespace

absl::Status CheckBases(const Spaces& spaces, const v1::TaskSpec& task) {
  const auto max_count = static_cast<uint32_t>(GetMaxBasisCount(spaces.state));
  const uint32_t count = task.bases().count();
  if (count == 0 || (count >= 2 && count <= max_count)) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "bases.count is {}, but with these states it must be from 2 to {}.", count, max_count);
}

absl::StatusOr<SolveResult> SolveWithBases(const PreparedProblem& prepared,
                                           const ResourceLimits& limits, const Progress& progress) {
  PolicySelector selector(prepared, progress);
  BasesSearch search(prepared, selector.options(), progress);
  for (int round = 1, stalled_round_count = 0;
       round <= kMaxRoundCount && (round <= kMinRoundCount || stalled_round_count < 3); ++round) {
    progress.Report(fmt::format("adapting the bases, round {}", round));
    KLPLAN_TRY(ValueSolution solution, search.RunRound(selector.results()));
    const bool converged = solution.iteration.converged;
    KLPLAN_TRY(const bool is_accepted,
               selector.OfferSolution(
                   fmt::format("{} bases, round {}", GetBasisCount(*prepared.problem), round),
                   std::move(solution), kPreferNeither));
    stalled_round_count = !is_accepted && converged ? stalled_round_count + 1 : 0;
    if (absl::Now() > limits.deadline) break;
  }
  KLPLAN_CHECK(OfferRegulator(selector, progress));
  return selector.ValidateIncumbent();
}

}  // namespace klplan
