#include "core/policy/smooth_value_functions.h"

#include <numbers>
#include <numeric>

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr double kSamplePointCount = 10'000;

}  // namespace

Encoder EncodeRanges(const StateSpace& space) {
  Encoder encoder;
  for (int i = 0; i < space.size(); ++i) {
    const StateAxis& axis = space.axes[i];
    encoder.states.push_back(
        {i, axis.periodic ? Input::Form::kCircle : Input::Form::kLinear,
         std::midpoint(axis.min, axis.max),
         2 * (axis.periodic ? std::numbers::pi : std::numbers::sqrt3) / axis.width()});
  }
  return encoder;
}

double SmoothValueFunction::Evaluate(const BoundedVector& state, int step) const {
  BoundedVector inside = state;
  space_.WrapAndClamp(inside);
  double outside = 0;
  for (int i = 0; i < space_.size(); ++i) {
    if (!space_.axes[i].periodic)
      outside += std::abs(state[i] - inside[i]) / space_.axes[i].width();
  }
  return EvaluateInRange(inside, step) + out_of_range_penalty_ * outside;
}

void SmoothValueFunction::ForEachSample(const Visitor& visit) const {
  const int points_per_axis =
      std::max(2, static_cast<int>(std::pow(kSamplePointCount, 1.0 / space_.size())));
  space_.ForEachOnGrid(BoundedVector::Constant(space_.size(), points_per_axis),
                       [&](const BoundedVector& state) { return visit(state, Evaluate(state)); });
}

double QuadraticValueFunction::EvaluateInRange(const BoundedVector& state, int step) const {
  const Index size = state.size();
  const auto form = forms_.middleCols(step * (size + 1), size + 1);
  return state.dot(form.topLeftCorner(size, size).lazyProduct(state) / 2 +
                   form.col(size).head(size)) +
         form(size, size) / 2;
}

double MixtureValueFunction::Evaluate(const BoundedVector& state, int step) const {
  std::array<double, kMaxPartCount> values;
  for (size_t i = 0; i < parts_.size(); ++i)
    values[i] = parts_[i].offset + parts_[i].value_function->Evaluate(state, step);
  return ComputeSoftMinimum({values.data(), parts_.size()});
}

void MixtureValueFunction::ForEachSample(const Visitor& visit) const {
  parts_.front().value_function->ForEachSample(
      [&](const BoundedVector& state, double /*value*/) { return visit(state, Evaluate(state)); });
}

size_t MixtureValueFunction::GetMemoryBytes() const {
  size_t sum = 0;
  for (const Part& part : parts_) sum += part.value_function->GetMemoryBytes();
  return sum;
}

}  // namespace klplan
