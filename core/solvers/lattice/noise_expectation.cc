#include "core/solvers/lattice/noise_expectation.h"

#include "core/base/parallel.h"

namespace klplan {

namespace {

struct StencilOffset {
  int direction = 0;  // i * dimensions + j, for the axes that it moves along.
  Lattice::Indices cells{};
  double probability = 0;
};

void DecomposeCovariance(const Lattice& lattice, const Matrix& covariance,
                         std::vector<StencilOffset>& offsets) {
  const int size = lattice.dimensions();
  // An offset of sqrt(3) deviations matches the Gaussian's fourth moment; whole cells round that
  // up.
  Lattice::Indices lengths{};
  BoundedVector per_unit(size);
  for (int i = 0; i < size; ++i) {
    const double cells = std::sqrt(3 * covariance(i, i)) * lattice.cells_per_unit(i);
    lengths[i] = static_cast<int>(std::clamp(std::ceil(cells), 1.0, 1e6));
    per_unit[i] = lattice.cells_per_unit(i) / lengths[i];
  }
  Matrix left = covariance.cwiseProduct(per_unit.lazyProduct(per_unit.transpose()));
  const double negligible = std::max(1e-5, 0.02 * left.diagonal().maxCoeff());
  offsets.clear();
  for (int i = 0; i < size; ++i) {
    for (int j = size - 1; j >= i; --j) {
      const double shared = std::min({std::abs(left(i, j)), left(i, i), left(j, j)});
      if (shared < negligible) continue;
      StencilOffset& offset = offsets.emplace_back(StencilOffset{i * size + j, {}, shared / 2});
      offset.cells[i] = lengths[i];
      offset.cells[j] = left(i, j) > 0 ? lengths[j] : -lengths[j];
      left(i, i) -= shared;
      if (j != i) left(j, j) -= shared;
    }
  }
}

}  // namespace

NoiseExpectationOperator::NoiseExpectationOperator(const Lattice& lattice, const Dynamics& dynamics,
                                                   int steps, double out_of_range_penalty) {
  std::vector<StencilOffset> offsets;
  DecomposeCovariance(lattice, steps * dynamics.noise, offsets);
  if (offsets.empty() && !dynamics.shape.varies()) return;
  outside_cost_.setZero(lattice.size());
  stencils_.resize(dynamics.noise.size());
  lattice.ForEach(0, lattice.size(), [&](Index point, const Lattice::Indices& indices) {
    if (dynamics.shape.varies())
      DecomposeCovariance(
          lattice, steps * dynamics.ComputeNoiseCovariance(lattice.GetState(indices)), offsets);
    for (const StencilOffset& offset : offsets) {
      stencils_[offset.direction].resize(lattice.size());
      StencilEntry& entry = stencils_[offset.direction][point];
      entry.probability = static_cast<float>(offset.probability);
      for (int side = 0; side < 2; ++side) {
        for (int i = 0; i < lattice.dimensions(); ++i) {
          const int unclamped = indices[i] + (side == 0 ? offset.cells[i] : -offset.cells[i]);
          const int reached = lattice.WrapAndClamp(i, unclamped);
          entry.neighbours[side] += static_cast<int32_t>(reached * lattice.stride(i));
          if (lattice.periodic(i)) continue;
          outside_cost_[point] += offset.probability * out_of_range_penalty *
                                  std::abs(unclamped - reached) / lattice.cells()[i];
        }
      }
    }
  });
  std::erase_if(stencils_,
                [](const std::vector<StencilEntry>& entries) { return entries.empty(); });
  for (size_t k = 0; k < std::min(stencils_.size(), buffers_.size()); ++k)
    buffers_[k].resize(lattice.size());
}

const Vector& NoiseExpectationOperator::Apply(const Vector& values) {
  const Vector* from = &values;
  for (size_t k = 0; k < stencils_.size(); ++k) {
    const std::vector<StencilEntry>& entries = stencils_[k];
    const Vector& in = *from;
    Vector& out = buffers_[k % 2];
    ParallelSweep(values.size(), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const auto [ahead, behind] = entries[i].neighbours;
        out[i] = in[i] + entries[i].probability * (in[ahead] + in[behind] - 2 * in[i]);
      }
      if (k + 1 == stencils_.size()) {
        out.segment(begin, end - begin) += outside_cost_.segment(begin, end - begin);
      }
    });
    from = &out;
  }
  return *from;
}

}  // namespace klplan
