#include "core/methods/riccati.h"

#include <numeric>
#include <random>

#include <Eigen/Cholesky>

#include "core/base/statistics.h"
#include "core/policy/smooth_value_functions.h"
#include "core/simulation/policy_selector.h"
#include "core/solvers/local_model.h"

namespace klplan {
namespace {

constexpr int kFormSampleCount = 24;
constexpr double kLinearityTolerance = 0.02;  // Of the increments.
constexpr double kQuadraticTolerance = 1e-4;

// The symmetric P of [z, 1] P [z, 1]' / 2, from the derivatives at zero.
Matrix MakeQuadraticForm(double value, const Vector& gradient, const Matrix& hessian) {
  Matrix form(gradient.size() + 1, gradient.size() + 1);
  form << hessian, gradient, gradient.transpose(), 2 * value;
  return form;
}

// Whether `approximation`, a function of [z, 1], matches `function` at points around `centre`.
template <typename Function, typename Approximation>
bool MatchesApproximation(const Vector& centre, double tolerance, const Function& function,
                          const Approximation& approximation) {
  double error = 0;
  double size = 0;
  Vector augmented = Vector::Ones(centre.size() + 1);
  std::mt19937_64 random(centre.size());
  std::uniform_real_distribution<double> offset(-0.5, 0.5);
  for (int probe = 0; probe < kFormSampleCount; ++probe) {
    for (Index i = 0; i < centre.size(); ++i) augmented[i] = offset(random);
    const Vector value = function(centre + augmented.head(centre.size()));
    error += (value - approximation(augmented)).squaredNorm();
    size += value.squaredNorm();
  }
  return error <= tolerance * tolerance * size;
}

Vector EvaluateHomogeneousForm(const Matrix& form, const Vector& augmented) {
  return Vector{{augmented.dot(form * augmented) / 2}};
}

// All is in deviations from the middle of the ranges, in widths of each.
class RiccatiRecursion {
 public:
  explicit RiccatiRecursion(const Problem& problem)
      : problem_(problem),
        states_(problem.spaces.state.size()),
        actions_(problem.spaces.action.size()),
        model_(problem),
        centre_(model_.Normalize(
            problem.spaces.state.MapFromUnitCube(BoundedVector::Constant(states_, 0.5)),
            problem.actions.grid_points()[problem.actions.size() / 2])) {}

  // The forms of every step, in the states' own units.
  absl::StatusOr<Matrix> Solve(const Progress& progress) {
    const int horizon = problem_.task.horizon;
    const Index form_size = states_ + 1;
    const Vector per_unit = model_.units().head(states_).cwiseInverse();
    Matrix from_state = Matrix::Identity(form_size, form_size);
    from_state.topLeftCorner(states_, states_) = per_unit.asDiagonal();
    from_state.col(states_).head(states_) = -centre_.head(states_);
    const Matrix noise = per_unit.asDiagonal() * problem_.dynamics.noise * per_unit.asDiagonal();

    KLPLAN_TRY(Matrix value, ComputeFinalForm());
    Matrix forms(form_size, form_size * (horizon + 1));
    for (int step = horizon; step >= 0; --step) {
      forms.middleCols(step * form_size, form_size) = from_state.transpose() * value * from_state;
      if (step == 0) break;
      KLPLAN_CHECK(progress.CheckNotCancelled());
      if (step == horizon || model_.step_evaluator().costs().varies_in_time())
        KLPLAN_CHECK(LinearizeStep(step - 1));
      value(states_, states_) += value.topLeftCorner(states_, states_).cwiseProduct(noise).sum();
      const Matrix total = cost_ + dynamics_jacobian_.transpose() * value * dynamics_jacobian_;
      std::vector<Index> state_indices(form_size);
      std::ranges::iota(state_indices, 0);
      state_indices.back() += actions_;
      const auto action_indices = Eigen::seqN(states_, actions_);
      const Eigen::LLT<Matrix> action_hessian(total(action_indices, action_indices));
      if (action_hessian.info() != Eigen::Success)
        return MakeInvalidArgumentError(
            "No action is best: the cost must rise with each, as u^2 does.");
      const Matrix half =
          action_hessian.matrixL().solve(Matrix(total(action_indices, state_indices)));
      value = total(state_indices, state_indices) - half.transpose() * half;
      value = (value + value.transpose()).eval() / 2;
    }
    return forms;
  }

 private:
  absl::StatusOr<Matrix> ComputeFinalForm() {
    Costs& costs = model_.step_evaluator().costs();
    costs.SetTime(problem_.task.horizon * problem_.spaces.dt);
    const Derivatives expansion = model_.DifferentiateValue(
        [&](const BoundedVector& state) { return costs.EvaluateFinalCost(state); },
        centre_.head(states_));
    Matrix form =
        MakeQuadraticForm(expansion.value[0], expansion.jacobian.row(0), expansion.hessian);
    const auto function = [&](const Vector& x) {
      return Vector{{costs.EvaluateFinalCost(x.cwiseProduct(model_.units().head(states_)))}};
    };
    if (MatchesApproximation(
            centre_.head(states_), kQuadraticTolerance, function,
            [&](const Vector& augmented) { return EvaluateHomogeneousForm(form, augmented); }))
      return form;
    return MakeInvalidArgumentError(
        "`method: riccati` needs a quadratic final_cost. For several goals, solve one task for "
        "each and mix them.");
  }

  absl::Status LinearizeStep(int step) {
    model_.step_evaluator().costs().SetTime(step * problem_.spaces.dt);
    const LinearQuadraticApproximation expansion =
        model_.Approximate(centre_, Vector::Zero(states_));
    cost_ = MakeQuadraticForm(expansion.cost, expansion.gradient, expansion.hessian);
    dynamics_jacobian_.setZero(states_ + 1, cost_.cols());
    dynamics_jacobian_.topRows(states_) << expansion.state_jacobian, expansion.action_jacobian,
        expansion.increment;
    dynamics_jacobian_(states_, cost_.cols() - 1) = 1;
    if (!MatchesApproximation(
            centre_, kLinearityTolerance,
            [&](const Vector& z) -> Vector { return model_.EvaluateStep(z).head(states_); },
            [&](const Vector& augmented) -> Vector {
              return (dynamics_jacobian_ * augmented - augmented.head(states_ + 1)).head(states_);
            })) {
      return MakeFailedPreconditionError(
          "`method: riccati` needs linear dynamics, and the fitted ones are not linear over the "
          "ranges. Narrow them, or leave the method out.");
    }
    if (!MatchesApproximation(
            centre_, kQuadraticTolerance,
            [&](const Vector& z) -> Vector { return model_.EvaluateStep(z).tail(1); },
            [&](const Vector& augmented) { return EvaluateHomogeneousForm(cost_, augmented); })) {
      return MakeInvalidArgumentError(
          "`method: riccati` needs a cost that is quadratic in the states and actions.");
    }
    return absl::OkStatus();
  }

  const Problem& problem_;
  const Index states_;
  const Index actions_;
  LocalModel model_;
  const Vector centre_;
  Matrix cost_;               // The form of one step, in [state, action, 1].
  Matrix dynamics_jacobian_;  // From those to [successor, 1].
};

}  // namespace

absl::Status CheckRiccati(const Spaces& spaces, const Task& task, double max_memory_bytes) {
  if (task.horizon == 0 || task.can_exit() || !task.spec.forbidden().empty() ||
      std::ranges::any_of(spaces.state.axes, &StateAxis::periodic) ||
      !std::ranges::all_of(spaces.action.axes, &ActionAxis::continuous)) {
    return MakeInvalidArgumentError(
        "`method: riccati` needs a finite horizon and continuous actions, with no angle, "
        "`terminal` or `forbidden`.");
  }
  constexpr double kMaxEntryCount = 1e7;
  const double entry_count = std::pow(spaces.state.size() + 1, 2) * task.horizon;
  if (entry_count <= std::min(kMaxEntryCount, max_memory_bytes / (3 * sizeof(double))))
    return absl::OkStatus();
  return MakeError(absl::StatusCode::kResourceExhausted,
                   "The horizon is too long: its cost-to-go would have {:.3g} numbers.",
                   entry_count);
}

absl::StatusOr<SolveResult> SolveByRiccati(const PreparedProblem& prepared,
                                           const Progress& progress) {
  const Problem& problem = *prepared.problem;
  KLPLAN_TRY(Matrix forms, RiccatiRecursion(problem).Solve(progress));
  // One Newton step minimises the quadratic exactly, however strongly the actions are coupled.
  PolicySelector selector(prepared, progress,
                          {.newton_iteration_count = problem.spaces.action.size() > 1 ? 1 : 0});
  KLPLAN_CHECK(selector
                   .OfferSolution("the Riccati recursion",
                                  {std::make_shared<QuadraticValueFunction>(problem.spaces.state,
                                                                            std::move(forms)),
                                   {.converged = true, .sweeps = problem.task.horizon}},
                                  kRequireCandidate)
                   .status());
  KLPLAN_TRY(SolveResult solve_result, selector.ValidateIncumbent());
  if (const double fraction = ComputeMean(selector.results(), &RolloutResult::reached_action_bound);
      fraction > 0) {
    solve_result.report.add_warnings(fmt::format(
        "{:.0f}% of the rollouts met an action's limit, which the Riccati recursion ignores.",
        100 * fraction));
  }
  return solve_result;
}

}  // namespace klplan
