// The cost-to-go between lattice points.
#pragma once

#include <vector>

#include "core/policy/value_function.h"
#include "core/space/lattice.h"

namespace klplan {

// How far a smooth function lies below its multilinear interpolant: the sum over axes of
// t (1 - t) v'' / 2. Left in, that gap acts as noise which the plant does not have.
class SecondDifferences {
 public:
  SecondDifferences() = default;
  explicit SecondDifferences(const Lattice& lattice)
      : second_differences_(lattice.size() * GetLaneCount(lattice.dimensions())) {}

  static constexpr int GetLaneCount(int dimensions) { return dimensions <= 4 ? 4 : 8; }

  // Measures the edges that leave points [begin, end).
  void Update(const Lattice& lattice, const Vector& values, Index begin, Index end);

  template <int D>
  float ComputeInterpolationCorrection(const Lattice& lattice, const Cell<D>& cell) const {
    const Float4 corrections = ComputeAxisCorrections<D, 0>(lattice, cell);
    float sum = (corrections[0] + corrections[1]) + (corrections[2] + corrections[3]);
    if constexpr (D > 4) {
      const Float4 upper_corrections = ComputeAxisCorrections<D, 4>(lattice, cell);
      sum += upper_corrections[0] + upper_corrections[1];
    }
    return sum / 2;
  }

 private:
  using Float4 = float __attribute__((vector_size(16)));

  // t (1 - t) v'' for the four axes from `FirstAxis`.
  template <int D, int FirstAxis>
  Float4 ComputeAxisCorrections(const Lattice& lattice, const Cell<D>& cell) const {
    const auto get_fraction = [&](int axis) { return axis < D ? cell.fraction[axis] : 0.0F; };
    const Float4 fraction = {get_fraction(FirstAxis), get_fraction(FirstAxis + 1),
                             get_fraction(FirstAxis + 2), get_fraction(FirstAxis + 3)};
    return InterpolateAxis<D, FirstAxis, 0>(lattice, cell.corner, cell) * fraction * (1 - fraction);
  }

  // Lane i holds the edge along axis i, so it is interpolated along every other axis.
  template <int D, int FirstAxis, int Axis>
  Float4 InterpolateAxis(const Lattice& lattice, Index corner, const Cell<D>& cell) const {
    if constexpr (Axis == D) {
      Float4 second_differences;
      std::memcpy(&second_differences, &second_differences_[corner * GetLaneCount(D) + FirstAxis],
                  sizeof(second_differences));
      return second_differences;
    } else {
      constexpr Float4 kOtherAxesMask = {Axis != FirstAxis, Axis != FirstAxis + 1,
                                         Axis != FirstAxis + 2, Axis != FirstAxis + 3};
      const Float4 low = InterpolateAxis<D, FirstAxis, Axis + 1>(lattice, corner, cell);
      const Float4 high =
          InterpolateAxis<D, FirstAxis, Axis + 1>(lattice, corner + lattice.stride(Axis), cell);
      return low + (high - low) * (cell.fraction[Axis] * kOtherAxesMask);
    }
  }

  std::vector<float> second_differences_;
};

// Values on a lattice, with second-order interpolation.
//
// Beyond the ranges, the value is that at their edge plus `out_of_range_penalty` for each width.
class LatticeValueFunction final : public ValueFunction {
 public:
  // Under a finite horizon there is a stage every `stage_steps`, and one at its end.
  struct Timing {
    int CountStages() const { return horizon == 0 ? 1 : 2 + (horizon - 1) / stage_steps; }

    int stage_steps = 1;
    int horizon = 0;
  };

  LatticeValueFunction(Lattice lattice, std::vector<Vector> stages, double out_of_range_penalty,
                       Timing timing);
  LatticeValueFunction(Lattice lattice, Vector values, double out_of_range_penalty);

  using ValueFunction::Evaluate;
  double Evaluate(const BoundedVector& state, int step) const override;
  void ForEachSample(const Visitor& visit) const override;
  size_t GetMemoryBytes() const override;

  const Lattice& lattice() const { return lattice_; }
  const std::vector<Vector>& stages() const { return stages_; }
  const Vector& values() const { return stages_.front(); }
  double out_of_range_penalty() const { return out_of_range_penalty_; }
  const Timing& timing() const { return timing_; }

 private:
  Lattice lattice_;
  std::vector<Vector> stages_;
  std::vector<SecondDifferences> second_differences_;
  double out_of_range_penalty_;
  Timing timing_;
};

}  // namespace klplan
