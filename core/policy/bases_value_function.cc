#include "core/policy/bases_value_function.h"

#include "core/base/statistics.h"

namespace klplan {
namespace {

using PerBasis = Eigen::Array<double, Eigen::Dynamic, 1, 0, BasesValueFunction::kMaxBasisCount, 1>;

// Returns c + |L z - b|^2 / 2, and calls row(i, L z - b at row i, the column of b[i]).
template <typename Row>
PerBasis ComputeExponents(const Matrix& by_basis, const double* features, int count,
                          const Row& row) {
  PerBasis exponents = by_basis.col(0);
  Index column = 1;
  for (int i = 0; i < count; column += 2 + i++) {
    PerBasis residual = -by_basis.col(column);
    for (int j = 0; j <= i; ++j) residual += features[j] * by_basis.col(column + 1 + j).array();
    exponents += residual.square() / 2;
    row(i, residual, column);
  }
  return exponents;
}

}  // namespace

BasesValueFunction::BasesValueFunction(const StateSpace& space, double out_of_range_penalty,
                                       Matrix parameters, double temperature)
    : SmoothValueFunction(space, out_of_range_penalty),
      encoder_(EncodeRanges(space)),
      features_(encoder_.size()),
      parameters_(std::move(parameters)),
      by_basis_(parameters_.transpose()),
      temperature_(temperature) {}

double BasesValueFunction::EvaluateInRange(const BoundedVector& state, int /*step*/) const {
  std::array<double, kMaxFeatures> features;
  Encoder::Encode(encoder_.states, state, features.data());
  const PerBasis exponents =
      ComputeExponents(by_basis_, features.data(), features_, [](int, const PerBasis&, Index) {});
  return temperature_ *
         ComputeSoftMinimum({exponents.data(), static_cast<size_t>(exponents.size())});
}

double BasesValueFunction::Differentiate(const BoundedVector& state, double* derivatives) const {
  std::array<double, kMaxFeatures> features{};
  Encoder::Encode(encoder_.states, state, features.data());
  Eigen::Map<Matrix> jacobian(derivatives, parameters_.rows(), parameters_.cols());
  jacobian.row(0).setOnes();
  const PerBasis exponents = ComputeExponents(
      by_basis_, features.data(), features_, [&](int i, const PerBasis& residual, Index column) {
        jacobian.row(column) = -residual;
        for (int j = 0; j <= i; ++j) jacobian.row(column + 1 + j) = features[j] * residual;
      });
  const double soft_minimum =
      ComputeSoftMinimum({exponents.data(), static_cast<size_t>(exponents.size())});
  // Negligible weights are set to zero, to avoid subnormal products.
  const PerBasis softmax_weights =
      (exponents - soft_minimum < 30).select((soft_minimum - exponents).exp(), 0);
  jacobian.array().rowwise() *= temperature_ * softmax_weights.transpose();
  return temperature_ * soft_minimum;
}

}  // namespace klplan
