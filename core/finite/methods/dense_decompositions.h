// Decompositions of small dense matrices.
#pragma once

#include "core/base/algebra.h"

namespace klplan::finite {

// The eigenvalues of a symmetric matrix, descending, and their vectors.
struct SymmetricEigendecomposition {
  explicit SymmetricEigendecomposition(const Matrix& symmetric);

  Vector values;
  Matrix vectors;
};

// Orthonormal columns whose span holds the given ones.
Matrix Orthonormalize(const Matrix& columns);

}  // namespace klplan::finite
