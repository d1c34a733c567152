#include "core/finite/methods/dense_decompositions.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

namespace klplan::finite {

SymmetricEigendecomposition::SymmetricEigendecomposition(const Matrix& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(symmetric);
  values = solver.eigenvalues().reverse();
  vectors = solver.eigenvectors().rowwise().reverse();
}

Matrix Orthonormalize(const Matrix& columns) {
  return columns.householderQr().householderQ() * Matrix::Identity(columns.rows(), columns.cols());
}

}  // namespace klplan::finite
