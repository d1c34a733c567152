#include "core/finite/sparse/bicgstab.h"

#include "core/finite/block_reduction.h"

namespace klplan::finite {

bool SolveBicgstab(const SparseMatrixView& matrix, const Vector& right_hand_side,
                   const BicgstabOptions& options, Vector& x, const Progress& progress) {
  using Sums = Eigen::Array2d;
  const Index size = x.size();
  const auto sum = [&](const auto& body) -> Sums {
    return ReduceBlocks<2>(size, body).rowwise().sum();
  };
  // Writes out = A in, and returns the inner products (out, other) and (out, out).
  const auto apply = [&](const Vector& in, Vector& out, const Vector& other) {
    const double shift = options.use_rank_one_shift ? in.mean() : 0;
    return sum([&](Index begin, Index length) {
      for (const Id row : Range(begin, begin + length)) {
        out[row] = in[row] - options.scale * matrix.Dot(row, in.data()) + shift;
      }
      return Sums(out.segment(begin, length).dot(other.segment(begin, length)),
                  out.segment(begin, length).squaredNorm());
    });
  };
  Vector shadow_residual(size);
  Vector residual(size);
  Vector direction(size);
  Vector direction_product(size);
  Vector residual_product(size);
  apply(x, direction_product, x);
  const Sums initial_sums = sum([&](Index begin, Index length) {
    // The standard shadow residual, r0, causes breakdown on a sparse right-hand side.
    for (const Id row : Range(begin, begin + length))
      shadow_residual[row] = 1 + 0x1p-32 * (row * 2654435761U);
    const auto segment = residual.segment(begin, length) =
        right_hand_side.segment(begin, length) - direction_product.segment(begin, length);
    direction.segment(begin, length) = segment;
    return Sums(shadow_residual.segment(begin, length).dot(segment), segment.cwiseAbs().sum());
  });
  if (initial_sums[1] == 0) return true;
  double rho = initial_sums[0];
  for (int i = 0; i < options.max_iterations && !progress.cancelled(); ++i) {
    const double alpha = rho / apply(direction, direction_product, shadow_residual)[0];
    ParallelSweep(size, [&](Index begin, Index end) {
      residual.segment(begin, end - begin) -= alpha * direction_product.segment(begin, end - begin);
    });
    const Sums products = apply(residual, residual_product, residual);
    const double omega = products[1] > 0 ? products[0] / products[1] : 0;
    if (!std::isfinite(alpha * omega)) return false;
    const double next_rho = sum([&](Index begin, Index length) {
      x.segment(begin, length) +=
          alpha * direction.segment(begin, length) + omega * residual.segment(begin, length);
      residual.segment(begin, length) -= omega * residual_product.segment(begin, length);
      return Sums(shadow_residual.segment(begin, length).dot(residual.segment(begin, length)), 0);
    })[0];
    const double beta = next_rho / rho * alpha / omega;
    rho = next_rho;
    const auto max_norms = ReduceBlocks<2>(size, [&](Index begin, Index length) {
      auto segment = direction.segment(begin, length);
      segment = residual.segment(begin, length) +
                beta * (segment - omega * direction_product.segment(begin, length));
      return Sums(residual.segment(begin, length).cwiseAbs().maxCoeff(),
                  x.segment(begin, length).cwiseAbs().maxCoeff());
    });
    if (max_norms.row(0).maxCoeff() <= options.tolerance * max_norms.row(1).maxCoeff()) return true;
  }
  return false;
}

}  // namespace klplan::finite
