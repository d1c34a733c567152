#include "core/embedding/expectation.h"

#include <numbers>

#include <Eigen/Cholesky>

#include "core/base/statistics.h"

namespace klplan {

Matrix ComputeMatrixSquareRoot(const Matrix& covariance) {
  const Eigen::LDLT<Matrix> factors(covariance);
  const Matrix lower = factors.matrixL();
  return factors.transpositionsP().transpose() *
         (lower * factors.vectorD().cwiseMax(0).cwiseSqrt().asDiagonal());
}

Matrix SampleGaussianQuasiRandom(const StateSpace& space, const BoundedVector& mean,
                                 const Matrix& covariance) {
  constexpr Index kAntitheticPairCount = 4096;
  const Matrix root = ComputeMatrixSquareRoot(covariance);
  Matrix states(space.size(), 2 * kAntitheticPairCount);
  BoundedVector normal_sample(space.size());
  for (Index pair = 0; pair < kAntitheticPairCount; ++pair) {
    const BoundedVector uniforms =
        GetLowDiscrepancyPoint(static_cast<int>(pair), space.size() + space.size() % 2);
    for (int i = 0; i < space.size(); i += 2) {
      // The Box-Muller transform turns two uniform numbers into two standard normal numbers.
      const double radius = std::sqrt(-2 * std::log1p(-uniforms[i]));
      const double angle = 2 * std::numbers::pi * uniforms[i + 1];
      normal_sample[i] = radius * std::cos(angle);
      if (i + 1 < space.size()) normal_sample[i + 1] = radius * std::sin(angle);
    }
    for (const int side : {0, 1}) {
      BoundedVector state = mean + (2 * side - 1) * root.lazyProduct(normal_sample);
      space.Wrap(state);
      states.col(2 * pair + side) = state;
    }
  }
  return states;
}

}  // namespace klplan
