#include "core/finite/solvers/policy_iteration.h"

#include "core/base/statistics.h"
#include "core/finite/solvers/desirability.h"
#include "core/finite/solvers/reachability.h"
#include "core/finite/solvers/stage_bellman_operator.h"

namespace klplan::finite {
namespace {

constexpr int kMaxEvaluationCount = 500;
constexpr double kRoundingTolerance = 1e-13;
constexpr double kStallTolerance =
    1e-10;  // Relative differences below this may come from rounding.
// Keeps policy evaluation nonsingular when the policy has closed classes.
constexpr double kRegularizingDiscount = 1 - 1e-10;

// Returns the lower quartile of the nonzero absolute step costs, which is robust to large
// penalties.
double EstimateCostScale(const StageProblem& stage) {
  if (!stage.dynamics->HasActions()) return 1;
  std::vector<double> magnitudes;
  for (const ConstDoubleSpan costs :
       {ConstDoubleSpan(stage.dynamics->costs), ConstDoubleSpan(stage.costs)}) {
    for (size_t i = 0; i < costs.size(); i += costs.size() / 997 + 1) {
      if (costs[i] != 0) magnitudes.push_back(std::abs(costs[i]));
    }
  }
  return magnitudes.empty() ? std::numeric_limits<double>::min()
                            : ComputeQuantile(AsVector(magnitudes), 0.25);
}

class PolicyIteration {
 public:
  PolicyIteration(const StageProblem& stage, Vector values, double tolerance,
                  const SolveContext& context)
      : stage_(stage),
        context_(context),
        tolerance_(tolerance),
        cost_scale_(EstimateCostScale(stage)),
        is_shift_invariant_(!stage.HasTerminalState()),
        bellman_operator_(stage_),
        change_(stage.GetStateCount()) {
    solution.values = std::move(values);
  }

  bool IsFinished() const {
    return solution.converged || solution.witness_state != kNone ||
           evaluations_ == kMaxEvaluationCount || !std::isfinite(solution.residual) ||
           context_.progress.cancelled();
  }

  // Runs modified policy iteration, which suffices for rapid mixing or a small discount factor.
  void RunInitialSweeps() {
    const IterationOptions options{.discount = stage_.discount,
                                   .can_exit = !is_shift_invariant_,
                                   .tolerance = std::max(tolerance_, 1e-6 * cost_scale_),
                                   .max_improvements = 40};
    const auto report = Iterate(bellman_operator_, options, solution.values, context_.progress);
    if (!report.ok()) return;
    solution.sweeps += report->sweeps;
    solution.gain = report->gain;
    solution.residual = report->residual;
    solution.converged = report->residual < tolerance_;
  }

  void RunWithDiscount(double discount) {
    stage_.discount = discount;
    solution.residual = kInfinity;
    if (is_shift_invariant_) {  // A large offset would cause cancellation in value differences.
      const double offset = solution.values.minCoeff();
      solution.values.array() -= offset;
      solution.gain += (1 - discount) * offset;
    }
    for (ImprovePolicy(); !IsFinished(); ImprovePolicy()) EvaluatePolicy();
  }

  void ImprovePolicy() {
    ++solution.sweeps;
    bellman_operator_.ApplyOptimalityOperator(solution.values, change_);
    ComputeChange();
    const double previous =
        std::exchange(solution.residual, change_.cwiseAbs().maxCoeff<Eigen::PropagateNaN>());
    const auto magnitudes = solution.values.array().abs() + (cost_scale_ + std::abs(solution.gain));
    const bool stalled = solution.residual >= previous / 2 &&
                         solution.residual <= kStallTolerance * magnitudes.maxCoeff();
    solution.converged = solution.residual <= tolerance_ || (stalled && evaluated_) ||
                         (change_.array().abs() <= kRoundingTolerance * magnitudes).all();
    evaluated_ = false;
  }

  // Sets the values to those of the stored policy, and returns the max norm of the change.
  double EvaluatePolicy() {
    ++evaluations_;
    evaluated_ = true;
    if (!system_ || stage_.dynamics->HasActions())
      system_.emplace(SparseMatrixView(bellman_operator_.GetPolicyMatrix()), context_);
    Vector step;
    double offset = 0;
    const auto solve = [&](double discount) {
      constexpr double kLinearSolveTolerance = 1e-10;
      step.setZero(change_.size());
      return system_->Prepare(discount) &&
             (is_shift_invariant_
                  ? system_->SolveWithOffset(change_, kLinearSolveTolerance, step, offset)
                  : system_->Solve(change_, kLinearSolveTolerance, step));
    };
    const bool is_nonsingular = stage_.discount < 1 || !is_shift_invariant_;
    if (!(is_nonsingular && solve(stage_.discount)) &&
        !solve(std::min(stage_.discount, kRegularizingDiscount))) {
      step = change_;  // Falls back to one value iteration step.
      offset = 0;
    }
    solution.values += step;
    solution.gain += offset;
    return step.cwiseAbs().maxCoeff();
  }

  void ApplyBackup() { solution.values += change_; }

  void SetPolicy(Ids state_actions) {
    bellman_operator_.SetStateActions(std::move(state_actions));
    bellman_operator_.ApplyPolicyOperator(solution.values, change_);
    ComputeChange();
  }

  // An MDP's greedy policy may have a closed non-terminal class, on which the mean of T v - v is
  // the average cost. If that is negative, records a witness. Otherwise restores the `previous`
  // actions.
  void EnsureProperPolicy(const Ids& previous) {
    for (bool reverted = true; std::exchange(reverted, false);) {
      Ids state_actions = bellman_operator_.GetStateActions();
      for (const Ids& states : StronglyConnectedComponents(bellman_operator_.GetPolicyMatrix())
                                   .FindClosedClasses(bellman_operator_.GetPolicyMatrix())) {
        if (stage_.IsTerminal(states.front())) continue;
        const double rounding_error =
            kStallTolerance * (solution.values(states).cwiseAbs().maxCoeff() + cost_scale_);
        if (change_(states).minCoeff() < -rounding_error &&
            change_(states).maxCoeff() <= rounding_error) {
          solution.witness_state = states.front();
          return;
        }
        for (const Id state : states) state_actions[state] = previous[state];
        reverted = true;
      }
      if (reverted) SetPolicy(std::move(state_actions));
    }
  }

  const Ids& GetStateActions() const { return bellman_operator_.GetStateActions(); }

  Solution TakeSolution() && {
    for (const Id state_action : GetStateActions()) {
      solution.actions.push_back(state_action == kNone ? kNone
                                                       : stage_.dynamics->actions[state_action]);
    }
    solution.converged = solution.converged && solution.witness_state == kNone;
    return std::move(solution);
  }

  Solution solution;

 private:
  void ComputeChange() { change_.array() -= solution.values.array() + solution.gain; }

  StageProblem stage_;
  const SolveContext& context_;
  const double tolerance_;
  const double cost_scale_;
  const bool is_shift_invariant_;  // No terminal states, so T(v + c) = T v + discount c.
  StageBellmanOperator bellman_operator_;
  std::optional<LinearSystem> system_;
  Vector change_;  // T v - v - gain.
  int evaluations_ = 0;
  bool evaluated_ = false;
};

Solution SolveFirstExitChain(const StageProblem& stage, double tolerance,
                             const SolveContext& context) {
  constexpr double kMaxStepForLinearSolve = 300;
  const auto is_terminal = !stage.terminal_costs.array().isNaN();
  DesirabilitySolver linear_solver(stage, context);
  Solution initial_solution;
  initial_solution.values = is_terminal.select(
      stage.terminal_costs, is_terminal.select(stage.terminal_costs, kInfinity).minCoeff());
  linear_solver.SolveFirstExit(initial_solution);
  if (initial_solution.converged) return initial_solution;

  const bool has_negative_cost =
      stage.costs.minCoeff() + AsVector(stage.dynamics->costs).minCoeff() < 0;
  PolicyIteration newton(stage, ComputeMinimumExitCosts(stage), tolerance, context);
  for (double step_norm = 0;; step_norm = newton.EvaluatePolicy()) {
    if (has_negative_cost)
      newton.solution.witness_state = linear_solver.FindNegativeCostCycle(newton.solution.values);
    if (step_norm < kMaxStepForLinearSolve && !newton.IsFinished())
      linear_solver.SolveFirstExit(newton.solution);
    if (!newton.IsFinished()) newton.ImprovePolicy();
    if (newton.IsFinished()) return std::move(newton).TakeSolution();
  }
}

// Values decrease monotonically from a proper policy. Value iteration steps between evaluations
// propagate improvements further at low cost.
Solution SolveFirstExitMdp(const StageProblem& stage, double tolerance,
                           const SolveContext& context) {
  constexpr int kBackupsPerEvaluation = 12;
  PolicyIteration iteration(stage, Vector::Zero(stage.GetStateCount()), tolerance, context);
  iteration.SetPolicy(FindProperPolicy(stage));
  while (!iteration.IsFinished()) {
    const Ids proper_policy = iteration.GetStateActions();
    iteration.EvaluatePolicy();
    iteration.ImprovePolicy();
    for (int i = 0; i < kBackupsPerEvaluation && !iteration.IsFinished(); ++i) {
      iteration.ApplyBackup();
      iteration.ImprovePolicy();
    }
    iteration.EnsureProperPolicy(proper_policy);
  }
  return std::move(iteration).TakeSolution();
}

}  // namespace

Solution SolveDiscounted(const StageProblem& stage, double tolerance, const SolveContext& context) {
  PolicyIteration iteration(stage, Vector::Zero(stage.GetStateCount()), tolerance, context);
  iteration.RunInitialSweeps();
  if (!iteration.IsFinished()) iteration.RunWithDiscount(stage.discount);
  Solution solution = std::move(iteration).TakeSolution();
  solution.values.array() += std::exchange(solution.gain, 0) / (1 - stage.discount);
  return solution;
}

Solution SolveFirstExit(const StageProblem& stage, double tolerance, const SolveContext& context) {
  return (stage.dynamics->HasActions() ? SolveFirstExitMdp : SolveFirstExitChain)(stage, tolerance,
                                                                                  context);
}

// A discount near 1 makes every policy evaluation nonsingular. An undiscounted run removes its
// bias.
Solution SolveCommunicating(const StageProblem& stage, Vector values, double tolerance,
                            const SolveContext& context) {
  PolicyIteration iteration(stage, std::move(values), tolerance, context);
  iteration.RunInitialSweeps();
  if (!iteration.IsFinished()) {
    iteration.RunWithDiscount(kRegularizingDiscount);
    iteration.RunWithDiscount(1);
  }
  return std::move(iteration).TakeSolution();
}

}  // namespace klplan::finite
