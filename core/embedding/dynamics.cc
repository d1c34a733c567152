#include "core/embedding/dynamics.h"

#include <numbers>
#include <utility>

namespace klplan {
namespace {

// Adds the linear terms of features [begin, end) to `sums`.
void AddLinear(const KernelMap& map, const double* features, int begin, int end, double* sums) {
  for (Index i = 0; i < map.linear.cols(); ++i) {
    const double* slopes = &map.linear(0, i) + 1;
    double sum = sums[i];
    for (int f = begin; f < end; ++f) sum += slopes[f] * features[f];
    sums[i] = sum;
  }
}

// Writes the factor of each centre's kernel that features [begin, end) give, and overwrites those
// features.
void FillKernel(const KernelMap& map, double* features, int begin, int end, double* row) {
  const Index count = map.centres.rows();
  for (int f = begin; f < end; ++f) features[f] *= map.kernel.inverse_length_scales[f];
  ComputeKernelRow(map.kernel.kernel_type, map.centres.data() + begin * count, count, end - begin,
                   features + begin, row);
}

}  // namespace

int Encoder::CountStateFeatures() const {
  int count = 0;
  for (const Input& input : states) count += input.feature_count();
  return count;
}

double* Encoder::Encode(const std::vector<Input>& inputs, const BoundedVector& point,
                        double* features) {
  for (const Input& input : inputs) {
    const double value = (point[input.index] - input.offset) * input.scale;
    if (input.form == Input::Form::kCircle) {
      *features++ = std::cos(value);
      *features++ = std::sin(value);
    } else {
      *features++ = input.form == Input::Form::kLinear
                        ? value
                        : WrapInto(value, -std::numbers::pi, 2 * std::numbers::pi);
    }
  }
  return features;
}

BoundedVector KernelMap::Evaluate(const BoundedVector& state, const BoundedVector& action) const {
  std::array<double, kMaxFeatures> features;
  encoder.Encode(state, action, features.data());
  const auto count = static_cast<int>(linear.rows()) - 1;
  BoundedVector sums = linear.row(0);
  AddLinear(*this, features.data(), 0, count, sums.data());
  if (centres.rows() > 0) {
    std::array<double, kMaxCentres> row;
    FillKernel(*this, features.data(), 0, count, row.data());
    AddDotProducts(weights.data(), weights.rows(), weights.cols(), row.data(), sums.data());
  }
  return sums;
}

BoundedVector HeteroscedasticNoiseModel::ComputeScaleFactors(const BoundedVector& state) const {
  if (!varies()) return BoundedVector::Ones(state.size());
  return sqrt_scale_model.Evaluate(state)
      .cwiseMax(min_sqrt_scale)
      .cwiseMin(max_sqrt_scale)
      .cwiseAbs2();
}

Matrix Dynamics::ComputeNoiseCovariance(const BoundedVector& state) const {
  const BoundedVector factors = shape.ComputeScaleFactors(state);
  return factors.asDiagonal() * noise * factors.asDiagonal();
}

KnownInputModel::KnownInputModel(const Spaces& spaces) : dt_(spaces.dt) {
  for (int action = 0; action < spaces.action.size(); ++action) {
    for (const auto& [state, rate] : spaces.action.axes[action].drives) {
      terms_.push_back({state, action, Expression::Parse(rate, spaces.state.GetNames()).value()});
    }
  }
}

BoundedVector KnownInputModel::ComputeIncrement(const BoundedVector& state,
                                                const BoundedVector& action) {
  BoundedVector input_increment = BoundedVector::Zero(state.size());
  for (Term& term : terms_) {
    if (action[term.action] == 0) continue;
    input_increment[term.state] += term.rate.Evaluate(state) * action[term.action] * dt_;
  }
  return input_increment;
}

Predictor::Predictor(const Spaces& spaces, const KernelMap& dynamics,
                     std::vector<BoundedVector> grid_points)
    : dynamics_(dynamics),
      states_(spaces.state.size()),
      state_features_(dynamics.encoder.CountStateFeatures()),
      features_(dynamics.encoder.size()),
      known_inputs_(spaces),
      grid_points_(std::move(grid_points)),
      action_offsets_(Matrix::Zero(states_, std::ssize(grid_points_))),
      action_weights_(dynamics.centres.rows(), action_offsets_.size()),
      row_(dynamics.centres.rows()),
      increments_(action_offsets_) {
  for (Index a = 0; a < std::ssize(grid_points_); ++a) {
    Encoder::Encode(dynamics.encoder.actions, grid_points_[a], encoded_.data() + state_features_);
    action_offsets_.col(a) = dynamics.linear.row(0);
    AddLinear(dynamics, encoded_.data(), state_features_, features_, action_offsets_.col(a).data());
    FillKernel(dynamics, encoded_.data(), state_features_, features_, row_.data());
    action_weights_.middleCols(a * states_, states_) = row_.asDiagonal() * dynamics.weights;
  }
}

BoundedVector Predictor::PredictIncrement(const BoundedVector& state, const BoundedVector& action) {
  if (known_inputs_.empty()) return dynamics_.Evaluate(state, action);
  // The passive drift is taken at the midpoint of the known input increment, which is right to
  // second order in dt.
  const BoundedVector input_increment = known_inputs_.ComputeIncrement(state, action);
  return input_increment + dynamics_.Evaluate(state + input_increment / 2, action);
}

const Matrix& Predictor::PredictGridIncrements(const BoundedVector& state) {
  if (!known_inputs_.empty()) {
    for (Index a = 0; a < increments_.cols(); ++a) {
      increments_.col(a) = PredictIncrement(state, grid_points_[a]);
    }
    return increments_;
  }
  Encoder::Encode(dynamics_.encoder.states, state, encoded_.data());
  BoundedVector state_terms = BoundedVector::Zero(states_);
  AddLinear(dynamics_, encoded_.data(), 0, state_features_, state_terms.data());
  for (Index a = 0; a < increments_.cols(); ++a) {
    for (int i = 0; i < states_; ++i) increments_(i, a) = action_offsets_(i, a) + state_terms[i];
  }
  if (row_.size() > 0) {
    FillKernel(dynamics_, encoded_.data(), 0, state_features_, row_.data());
    AddDotProducts(action_weights_.data(), row_.size(), increments_.size(), row_.data(),
                   increments_.data());
  }
  return increments_;
}

}  // namespace klplan
