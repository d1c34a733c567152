#include "core/embedding/model_queries.h"

#include <fmt/format.h>

#include "core/embedding/expectation.h"
#include "core/embedding/state_inference.h"

namespace klplan {
namespace {

constexpr int kMaxExpressionCount = 64;
constexpr uint32_t kDefaultGridPointCount = 16;
constexpr double kMaxGridPointCount = 10'000;

using MomentList = google::protobuf::RepeatedPtrField<v1::Moments>;

absl::StatusOr<BoundedVector> ReadActionOrZero(const Spaces& spaces, ConstDoubleSpan action) {
  return action.empty() ? BoundedVector::Zero(spaces.action.size()) : spaces.action.Read(action);
}

void AddMoments(const Vector& values, MomentList& list) {
  v1::Moments& moments = *list.Add();
  moments.set_mean(values.mean());
  moments.set_deviation(std::sqrt((values.array() - values.mean()).square().mean()));
}

// Of each expression, over equally likely states.
absl::Status AddMoments(const StateSpace& space,
                        const google::protobuf::RepeatedPtrField<std::string>& texts,
                        const Matrix& samples, MomentList& list) {
  if (texts.size() > kMaxExpressionCount)
    return MakeInvalidArgumentError("A call takes at most {} expressions.", kMaxExpressionCount);
  for (const std::string& text : texts) {
    KLPLAN_TRY(Expression expression, Expression::Parse(text, space.GetNames()));
    Vector values(samples.cols());
    for (Index i = 0; i < values.size(); ++i) values[i] = expression.Evaluate(samples.col(i));
    if (!std::isfinite(values.squaredNorm()))
      return MakeInvalidArgumentError("\"{:.200}\" is not finite at some of the likely states.",
                                      text);
    AddMoments(values, list);
  }
  return absl::OkStatus();
}

// The points along each state.
absl::StatusOr<BoundedVector> ReadGrid(const StateSpace& space,
                                       const v1::GetDriftFieldRequest& request) {
  const uint32_t points = request.points() == 0 ? kDefaultGridPointCount : request.points();
  const std::vector<std::string> names = space.GetNames();
  BoundedVector counts = BoundedVector::Ones(space.size());
  if (request.across().empty()) counts.head(std::min(2, space.size())).setConstant(points);
  for (const std::string& name : request.across()) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      return MakeInvalidArgumentError("There is no state \"{:.128}\". The states are {}.", name,
                                      fmt::join(names, ", "));
    counts[found - names.begin()] = points;
  }
  if (points >= 2 && counts.prod() <= kMaxGridPointCount) return counts;
  return MakeInvalidArgumentError("The grid would have {} points, but must have 2 to {}.",
                                  counts.prod(), kMaxGridPointCount);
}

absl::Status MakeNonFiniteError(const StateSpace& space, const BoundedVector& state) {
  return MakeInvalidArgumentError("The prediction is not finite at {}.", space.Describe(state));
}

}  // namespace

absl::StatusOr<v1::PredictResponse> PredictNextState(const Spaces& spaces,
                                                     const FittedModel& fitted_model,
                                                     const v1::PredictRequest& request) {
  KLPLAN_TRY(const BoundedVector state, spaces.state.Read(request.state()));
  KLPLAN_TRY(const BoundedVector action, ReadActionOrZero(spaces, request.action()));
  const Dynamics& dynamics = fitted_model.dynamics;
  const BoundedVector increment = Predictor(spaces, dynamics).PredictIncrement(state, action);
  BoundedVector next = state + increment;
  spaces.state.Wrap(next);
  Matrix input(1, dynamics.encoder.size());
  dynamics.encoder.Encode(state, action, input.data());
  const Matrix uncertainty = fitted_model.ComputeUncertainty(input);
  if (!increment.allFinite() || !uncertainty.allFinite())
    return MakeNonFiniteError(spaces.state, state);
  const Matrix noise = dynamics.ComputeNoiseCovariance(state);
  v1::PredictResponse response;
  for (int i = 0; i < spaces.state.size(); ++i) {
    response.add_next_state(next[i]);
    response.add_drift(increment[i] / spaces.dt);
    response.add_noise(std::sqrt(noise(i, i)));
    response.add_uncertainty(uncertainty(0, i) * fitted_model.scales[i]);
  }
  response.mutable_noise_covariance()->Add(noise.data(), noise.data() + noise.size());
  response.set_data_density(fitted_model.EstimateDensity(spaces, state));
  if (request.expressions().empty()) return response;
  KLPLAN_CHECK(AddMoments(spaces.state, request.expressions(),
                          SampleGaussianQuasiRandom(spaces.state, next, noise),
                          *response.mutable_moments()));
  return response;
}

absl::StatusOr<v1::GetDriftFieldResponse> EvaluateDriftField(
    const Spaces& spaces, const FittedModel& fitted_model,
    const v1::GetDriftFieldRequest& request) {
  KLPLAN_TRY(const BoundedVector counts, ReadGrid(spaces.state, request));
  KLPLAN_TRY(const BoundedVector action, ReadActionOrZero(spaces, request.action()));
  KLPLAN_TRY(const BoundedVector fixed,
             request.state().empty()
                 ? spaces.state.MapFromUnitCube(BoundedVector::Constant(counts.size(), 0.5))
                 : spaces.state.Read(request.state()));
  Predictor predictor(spaces, fitted_model.dynamics);
  v1::GetDriftFieldResponse response;
  absl::Status status;
  spaces.state.ForEachOnGrid(counts, [&](const BoundedVector& point) {
    const BoundedVector state = (counts.array() > 1).select(point, fixed);
    const BoundedVector drift = predictor.PredictIncrement(state, action) / spaces.dt;
    response.mutable_states()->Add(state.begin(), state.end());
    response.mutable_drifts()->Add(drift.begin(), drift.end());
    if (!drift.allFinite()) status = MakeNonFiniteError(spaces.state, state);
    return status.ok();
  });
  KLPLAN_CHECK(status);
  return response;
}

absl::StatusOr<v1::RetrodictResponse> InferPreviousState(const Spaces& spaces,
                                                         const FittedModel& fitted_model,
                                                         const v1::RetrodictRequest& request,
                                                         const Progress& progress) {
  const StateSpace& space = spaces.state;
  KLPLAN_TRY(const BoundedVector observed_state, space.Read(request.next_state()));
  KLPLAN_TRY(const BoundedVector action, ReadActionOrZero(spaces, request.action()));
  KLPLAN_TRY(Expression prior,
             Expression::Parse(request.prior().empty() ? "1" : request.prior(), space.GetNames()));
  KLPLAN_TRY(
      const Posterior posterior,
      SamplePreviousStatePosterior(spaces, fitted_model, observed_state, action, prior, progress));
  v1::RetrodictResponse response;
  response.mutable_likeliest()->Add(posterior.map_estimate.begin(), posterior.map_estimate.end());
  response.mutable_draws()->Add(posterior.samples.data(),
                                posterior.samples.data() + posterior.samples.size());
  response.set_surprise(posterior.mahalanobis_distance);
  for (int i = 0; i < space.size(); ++i) {
    const double mode = posterior.map_estimate[i];
    AddMoments(posterior.samples.row(i).transpose().unaryExpr([&](double value) {
      return mode + space.axes[i].ComputeDifference(mode, value);
    }),
               *response.mutable_states());
  }
  KLPLAN_CHECK(
      AddMoments(space, request.expressions(), posterior.samples, *response.mutable_moments()));
  return response;
}

}  // namespace klplan
