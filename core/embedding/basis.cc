#include "core/embedding/basis.h"

#include "core/base/parallel.h"

namespace klplan {
namespace {

constexpr Index kMinKernelEvaluationsPerTask = 500'000;  // In values of the kernel.

void ComputeKernelColumn(const Kernel& kernel, const Matrix& scaled_points,
                         const Vector& scaled_centre, double* out) {
  ComputeKernelRow(kernel.kernel_type, scaled_points.data(), scaled_points.rows(),
                   scaled_points.cols(), scaled_centre.data(), out);
}

}  // namespace

Matrix ComputeGramMatrix(const Kernel& kernel, const Matrix& points, const Matrix& centres) {
  const Matrix scaled = points * kernel.inverse_length_scales.asDiagonal();
  Matrix gram(points.rows(), centres.rows());
  for (Index j = 0; j < centres.rows(); ++j) {
    ComputeKernelColumn(kernel, scaled,
                        centres.row(j).transpose().cwiseProduct(kernel.inverse_length_scales),
                        gram.col(j).data());
  }
  return gram;
}

Basis Basis::SelectCentres(const Matrix& candidates, const Kernel& kernel, double tolerance,
                           Index max_size) {
  const Matrix scaled = candidates * kernel.inverse_length_scales.asDiagonal();
  Matrix columns(candidates.rows(), std::min(max_size, candidates.rows()));
  Vector residual_variances = Vector::Ones(candidates.rows());
  std::vector<Index> pivots;
  for (Index k = 0; k < columns.cols(); ++k) {
    Index pivot = 0;
    const double variance = residual_variances.maxCoeff(&pivot);
    if (variance <= tolerance) break;
    ComputeKernelColumn(kernel, scaled, scaled.row(pivot), columns.col(k).data());
    columns.col(k).noalias() -= columns.leftCols(k) * columns.row(pivot).head(k).transpose().eval();
    columns.col(k) /= std::sqrt(variance);
    residual_variances -= columns.col(k).cwiseAbs2();
    pivots.push_back(pivot);
  }
  const Matrix factor = columns(pivots, Eigen::seqN(0, std::ssize(pivots)));
  return {kernel, candidates(pivots, Eigen::all), factor.triangularView<Eigen::Lower>(),
          residual_variances.maxCoeff()};
}

Basis Basis::CreateLinear(Index features) {
  return {{.inverse_length_scales = Vector::Zero(features)}, Matrix(0, features), Matrix(0, 0)};
}

KernelMap Basis::MakeKernelMap(const Encoder& encoder, const Matrix& coefficients) const {
  Matrix weights = coefficients.bottomRows(size());
  if (size() > 0) factor.transpose().triangularView<Eigen::Upper>().solveInPlace(weights);
  return {encoder, coefficients.topRows(coefficients.rows() - size()), kernel,
          centres * kernel.inverse_length_scales.asDiagonal(), weights};
}

void Basis::Whiten(Matrix& features) const {
  if (size() == 0) return;
  constexpr Index kChunkRowCount =
      512;  // Fixed pieces keep the rounding the same on any number of threads.
  ParallelForEach((features.rows() + kChunkRowCount - 1) / kChunkRowCount, [&](Index chunk) {
    const Index begin = chunk * kChunkRowCount;
    auto rows = features.block(begin, features.cols() - size(),
                               std::min(kChunkRowCount, features.rows() - begin), size());
    factor.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(rows);
  });
}

Matrix Basis::ComputeFeatures(const Matrix& points) const {
  Matrix features(points.rows(), 1 + points.cols() + size());
  features.col(0).setOnes();
  features.middleCols(1, points.cols()) = points;
  features.rightCols(size()) = ComputeGramMatrix(kernel, points, centres);
  Whiten(features);
  return features;
}

Matrix Basis::ComputeFeatures(const Batch& batch) const {
  const Index linear = batch.linear.cols();
  Matrix features(batch.size(), linear + size());
  features.leftCols(linear) = batch.linear;
  const Matrix scaled = batch.step_inputs * kernel.inverse_length_scales.asDiagonal();
  const bool averages = scaled.rows() > batch.size();
  ParallelFor(
      size(), 1 + kMinKernelEvaluationsPerTask / (1 + scaled.rows()), [&](Index begin, Index end) {
        Vector steps(averages ? scaled.rows() : 0);
        for (Index j = begin; j < end; ++j) {
          double* column = features.col(linear + j).data();
          ComputeKernelColumn(kernel, scaled,
                              centres.row(j).transpose().cwiseProduct(kernel.inverse_length_scales),
                              averages ? steps.data() : column);
          if (averages) batch.Average(steps.data(), column);
        }
      });
  Whiten(features);
  return features;
}

}  // namespace klplan
