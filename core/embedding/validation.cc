#include "core/embedding/validation.h"

#include <Eigen/Cholesky>

namespace klplan {
namespace {

constexpr double kMaxTestStepCount = 200'000;
constexpr double kMaxStateMagnitude = 1e100;  // Clamps a diverging prediction.

}  // namespace

Matrix ComputeRolloutErrors(const StateSpace& space, const Transitions& transitions, int steps,
                            Index max_start_count, const StepModel& model) {
  std::vector<Index> starts;
  for (Index row = 0, run = 0; row < transitions.size(); ++row) {
    run = transitions.continues(row) ? run + 1 : 1;
    if (run >= steps) starts.push_back(row + 1 - steps);
  }
  if (starts.empty()) return {};
  const std::vector<Index> chosen = Subsample(std::ssize(starts), max_start_count);
  Matrix errors(chosen.size(), space.size());
  for (Index i = 0; i < errors.rows(); ++i) {
    const Index first = starts[chosen[i]];
    const Index last = first + steps - 1;
    BoundedVector state = transitions.state(first);
    for (Index row = first; row <= last; ++row) {
      state =
          (state + model(row, state)).cwiseMax(-kMaxStateMagnitude).cwiseMin(kMaxStateMagnitude);
    }
    errors.row(i) =
        space.ComputeDifference(transitions.state(last) + transitions.increment(last), state);
  }
  return errors;
}

Vector ComputeColumnRms(const Matrix& errors) {
  return errors.colwise().norm() / std::sqrt(errors.rows());
}

double ComputeEmbeddingScore(const Matrix& errors, const Matrix& covariance) {
  const Matrix identity = Matrix::Identity(covariance.rows(), covariance.cols());
  const Eigen::LLT<Matrix> once(identity + covariance);
  const Eigen::LLT<Matrix> twice(identity + 2 * covariance);
  const Vector distances = once.matrixL().solve(errors.transpose()).colwise().squaredNorm();
  return 1 - 2 * (-distances.array() / 2).exp().mean() / once.matrixLLT().diagonal().prod() +
         1 / twice.matrixLLT().diagonal().prod();
}

absl::StatusOr<v1::ValidateResponse> ValidateModel(const Spaces& spaces,
                                                   const FittedModel& fitted_model,
                                                   const Transitions& test, double seconds) {
  const double steps =
      std::round((seconds == 0 ? fitted_model.report.horizon_seconds() : seconds) / spaces.dt);
  if (seconds != 0 && !(steps >= 1 && steps <= 10'000)) {
    return MakeInvalidArgumentError("seconds is {}, but must be from 1 to 10,000 times dt.",
                                    seconds);
  }
  Predictor fitted(spaces, fitted_model.dynamics);
  Predictor linear(spaces, fitted_model.linear_part);
  const auto compute_errors = [&](Predictor& predictor, double step_count) {
    return step_count == 0 ? Vector()
                           : ComputeColumnRms(ComputeRolloutErrors(
                                 spaces.state, test, static_cast<int>(step_count),
                                 static_cast<Index>(kMaxTestStepCount / step_count),
                                 [&](Index row, const BoundedVector& state) {
                                   return predictor.PredictIncrement(state, test.action(row));
                                 }));
  };
  const Vector one_step_errors = compute_errors(fitted, 1);
  const Vector linear_one_step_errors = compute_errors(linear, 1);
  const Vector multi_step_errors = compute_errors(fitted, steps);
  const Vector linear_multi_step_errors = compute_errors(linear, steps);
  if (seconds != 0 && multi_step_errors.size() == 0)
    return MakeFailedPreconditionError(
        "No run of the test uploads lasts {} s. Ask for fewer seconds.", seconds);

  v1::ValidateResponse response;
  response.set_transitions(test.size());
  if (multi_step_errors.size() > 0) response.set_horizon_seconds(steps * spaces.dt);
  *response.mutable_states() = fitted_model.report.states();
  for (int i = 0; i < spaces.state.size(); ++i) {
    v1::StateFit& state = *response.mutable_states(i);
    state.set_held_out_error(one_step_errors[i]);
    state.set_linear_error(linear_one_step_errors[i]);
    state.set_multi_step_error(multi_step_errors.size() > 0 ? multi_step_errors[i] : 0);
    state.set_linear_multi_step_error(multi_step_errors.size() > 0 ? linear_multi_step_errors[i]
                                                                   : 0);
  }
  const std::vector<Index> rows = Subsample(test.size(), static_cast<Index>(kMaxTestStepCount));
  Matrix errors(std::ssize(rows), spaces.state.size());
  for (Index i = 0; i < errors.rows(); ++i) {
    errors.row(i) = (test.increment(rows[i]) -
                     fitted.PredictIncrement(test.state(rows[i]), test.action(rows[i])))
                        .cwiseQuotient(fitted_model.scales);
  }
  response.set_score(ComputeEmbeddingScore(errors, fitted_model.ComputeScaledNoise()));
  return response;
}

}  // namespace klplan
