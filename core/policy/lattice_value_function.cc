#include "core/policy/lattice_value_function.h"

#include <utility>

namespace klplan {
namespace {

// The curvature between two neighbours, from the second differences at each. Their harmonic mean
// is exact for a parabola, and zero beside a kink or a jump.
double ComputeHarmonicLimiter(double first, double second) {
  const double product = first * second;
  return product > 0 ? 2 * product / (first + second) : 0;
}

}  // namespace

void SecondDifferences::Update(const Lattice& lattice, const Vector& values, Index begin,
                               Index end) {
  constexpr double kMaxSecondDifference = 1e37;  // Sums of these must fit a float.
  const int lanes = GetLaneCount(lattice.dimensions());
  lattice.ForEach(begin, end, [&](Index point, const Lattice::Indices& indices) {
    for (int axis = 0; axis < lattice.dimensions(); ++axis) {
      // The four points around the edge, moved inwards at the end of a range.
      const int index = indices[axis];
      const int first =
          lattice.periodic(axis) ? index - 1 : std::clamp(index - 1, 0, lattice.cells()[axis] - 3);
      const auto at = [&](int i) {
        return values[point +
                      (lattice.WrapAndClamp(axis, first + i) - index) * lattice.stride(axis)];
      };
      const double low = at(1);
      const double high = at(2);
      const double second_difference =
          ComputeHarmonicLimiter(at(0) - 2 * low + high, low - 2 * high + at(3));
      second_differences_[point * lanes + axis] = std::abs(second_difference) < kMaxSecondDifference
                                                      ? static_cast<float>(second_difference)
                                                      : 0;
    }
  });
}

LatticeValueFunction::LatticeValueFunction(Lattice lattice, std::vector<Vector> stages,
                                           double out_of_range_penalty, Timing timing)
    : lattice_(std::move(lattice)),
      stages_(std::move(stages)),
      out_of_range_penalty_(out_of_range_penalty),
      timing_(timing) {
  for (const Vector& values : stages_) {
    second_differences_.emplace_back(lattice_).Update(lattice_, values, 0, lattice_.size());
  }
}

LatticeValueFunction::LatticeValueFunction(Lattice lattice, Vector values,
                                           double out_of_range_penalty)
    : LatticeValueFunction(std::move(lattice), {std::move(values)}, out_of_range_penalty, {}) {}

[[gnu::flatten]] double LatticeValueFunction::Evaluate(const BoundedVector& state, int step) const {
  return DispatchOnDimensions(lattice_.dimensions(), [&](auto dimensions) {
    constexpr int kDimensions = decltype(dimensions)::value;
    double outside = 0;
    const Cell<kDimensions> cell = lattice_.Locate<kDimensions>(state, outside);
    const auto at = [&](int stage) {
      return lattice_.Interpolate(stages_[stage].data(), cell).value -
             second_differences_[stage].ComputeInterpolationCorrection(lattice_, cell) +
             out_of_range_penalty_ * outside;
    };
    if (timing_.horizon == 0) return at(0);
    const int stage = std::min(step, timing_.horizon - 1) / timing_.stage_steps;
    const int begin = stage * timing_.stage_steps;
    const double length = std::min(timing_.stage_steps, timing_.horizon - begin);
    return std::lerp(at(stage), at(stage + 1), (step - begin) / length);
  });
}

void LatticeValueFunction::ForEachSample(const Visitor& visit) const {
  bool should_continue = true;
  lattice_.ForEach(0, lattice_.size(), [&](Index point, const Lattice::Indices& indices) {
    if (should_continue && !lattice_.IsPeriodicDuplicate(indices))
      should_continue = visit(lattice_.GetState(indices), values()[point]);
  });
}

size_t LatticeValueFunction::GetMemoryBytes() const {
  return lattice_.size() * stages_.size() *
         (sizeof(double) + sizeof(float) * SecondDifferences::GetLaneCount(lattice_.dimensions()));
}

}  // namespace klplan
