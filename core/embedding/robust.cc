#include "core/embedding/robust.h"

#include "core/base/statistics.h"

namespace klplan {
namespace {

constexpr double kDegreesOfFreedom = 4;
constexpr double kMinOutlierScale = 3e-3;
constexpr double kMinLossScale = 1e-2;

}  // namespace

Vector ComputeErrorScales(const Matrix& errors) {
  Vector scales(errors.cols());
  for (Index i = 0; i < errors.cols(); ++i) scales[i] = ComputeRobustDeviation(errors.col(i));
  return scales.cwiseMax(kMinOutlierScale);
}

Vector ComputeStudentWeights(const Matrix& errors, const Vector& scales) {
  const Vector distances = (errors * scales.cwiseInverse().asDiagonal()).rowwise().squaredNorm();
  const auto noisy = static_cast<double>((scales.array() > kMinOutlierScale).count());
  return (kDegreesOfFreedom + noisy) / (kDegreesOfFreedom + distances.array());
}

Vector ComputeInitialWeights(const Matrix& features, const Matrix& targets) {
  const Vector size =
      features.cwiseAbs().rowwise().maxCoeff().cwiseMax(targets.cwiseAbs().rowwise().maxCoeff());
  return (5 / size.array()).min(1).pow(4);
}

Vector ComputeResidualWeights(const Matrix& errors) {
  Vector scales = ComputeErrorScales(errors);
  for (Index i = 0; i < errors.cols(); ++i) {
    scales[i] = std::max(scales[i], ComputeWinsorizedMoments(errors.col(i)).deviation);
  }
  return ComputeStudentWeights(errors, 2 * scales).cwiseMin(1);
}

double ComputeWinsorizedRms(const Vector& errors) {
  const MeanAndDeviation statistics = ComputeWinsorizedMoments(errors);
  return std::hypot(statistics.mean, statistics.deviation);
}

Matrix ComputeStudentLoss(const Matrix& errors, const Vector& scales) {
  const Matrix standard = errors * scales.cwiseMax(kMinLossScale).cwiseInverse().asDiagonal();
  return (standard.array().square() / kDegreesOfFreedom).log1p();
}

}  // namespace klplan
