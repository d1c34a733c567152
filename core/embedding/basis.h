// The low-rank (Nystroem) form of a kernel.
#pragma once

#include "core/embedding/regression.h"

namespace klplan {

// K(i, j) = k(points.row(i), centres.row(j)).
Matrix ComputeGramMatrix(const Kernel& kernel, const Matrix& points, const Matrix& centres);

// A basis whose residual variance is at most this is exact up to rounding.
inline constexpr double kMinNystroemTolerance = 1e-9;
// The largest residual variance that basis selection tolerates.
inline constexpr double kMaxNystroemTolerance = 3e-3;

// Features whose inner products reproduce the kernel near the data. It may have no centres.
struct Basis {
  // Picks centres among `candidates` by pivoted Cholesky, until they explain all but `tolerance`
  // of the kernel's variance at each candidate.
  static Basis SelectCentres(const Matrix& candidates, const Kernel& kernel, double tolerance,
                             Index max_size);
  static Basis CreateLinear(Index features);

  Index size() const { return centres.rows(); }
  // [1, features, inverse(factor) k(centres, features)], a row for each point or window.
  Matrix ComputeFeatures(const Matrix& points) const;
  Matrix ComputeFeatures(const Batch& batch) const;

  // The map with these coefficients of the features, a column for each output.
  KernelMap MakeKernelMap(const Encoder& encoder, const Matrix& coefficients) const;

  Kernel kernel;
  Matrix centres;
  Matrix factor;                     // The lower Cholesky factor of the centres' Gram matrix.
  double max_residual_variance = 0;  // The maximum over the candidates.

 private:
  void Whiten(Matrix& features) const;
};

}  // namespace klplan
