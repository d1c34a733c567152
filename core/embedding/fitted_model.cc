#include "core/embedding/fitted_model.h"

#include <numbers>

#include "core/base/parallel.h"

namespace klplan {
namespace {

// The kernel's variance that the centres leave unexplained at each row of features.
Eigen::ArrayXd ComputeResidualVariances(const Basis& basis, const Matrix& features) {
  return 1 - features.rightCols(basis.size()).rowwise().squaredNorm().array();
}

// The residual variance that basis selection tolerates within the data. It does not indicate an
// out-of-distribution input.
double ComputeResidualVarianceAllowance(const FittedModel& fitted_model) {
  const TransitionSample& sample = fitted_model.sample;
  const std::vector<Index> rows = Subsample(sample.size(), 256);
  Matrix inputs(fitted_model.dynamics.encoder.size(), rows.size());
  for (Index i = 0; i < inputs.cols(); ++i) {
    fitted_model.dynamics.encoder.Encode(sample.states.col(rows[i]), sample.actions.col(rows[i]),
                                         inputs.col(i).data());
  }
  return 2 *
         std::min(ComputeResidualVariances(fitted_model.basis,
                                           fitted_model.basis.ComputeFeatures(inputs.transpose()))
                      .maxCoeff(),
                  kMaxNystroemTolerance);
}

}  // namespace

Matrix FittedModel::ComputeUncertainty(const Matrix& inputs) const {
  constexpr Index kChunkRowCount = 2048;
  std::vector<Matrix> factors(penalties.size());
  ParallelForEach(std::ssize(factors), [&](Index i) { factors[i] = penalties[i].Factorize(gram); });
  const double allowance = ComputeResidualVarianceAllowance(*this);
  Matrix variance(inputs.rows(), scales.size());
  for (Index begin = 0; begin < inputs.rows(); begin += kChunkRowCount) {
    const Index count = std::min(kChunkRowCount, inputs.rows() - begin);
    const Matrix features = basis.ComputeFeatures(inputs.middleRows(begin, count));
    // The kernel's residual outside the basis keeps its prior variance.
    const Vector residual_variances =
        (ComputeResidualVariances(basis, features) - allowance).max(0);
    ParallelForEach(scales.size(), [&](Index i) {
      Matrix whitened = features.leftCols(factors[i].rows());
      factors[i].transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(
          whitened);
      variance.col(i).segment(begin, count) =
          variances[i] *
          (whitened.rowwise().squaredNorm() + residual_variances / penalties[i].kernel);
    });
  }
  return variance.cwiseSqrt();
}

absl::Status CheckModelSupportsControl(const FittedModel& fitted_model) {
  return fitted_model.control_defect.empty()
             ? absl::OkStatus()
             : MakeFailedPreconditionError("{}", fitted_model.control_defect);
}

Matrix FittedModel::ComputeScaledNoise() const {
  return scales.cwiseInverse().asDiagonal() * dynamics.noise * scales.cwiseInverse().asDiagonal();
}

double FittedModel::EstimateDensity(const Spaces& spaces, const BoundedVector& state) const {
  const std::vector<Input>& inputs = dynamics.encoder.states;
  const double bandwidth_factor =
      std::pow(sample.size(), -1 / (static_cast<double>(inputs.size()) + 4));
  Eigen::ArrayXd kernels = Eigen::ArrayXd::Ones(sample.size());
  for (const Input& input : inputs) {
    const StateAxis& axis = spaces.state.axes[input.index];
    const double width = spaces.kernel.widths.empty() ? bandwidth_factor / input.scale
                                                      : spaces.kernel.widths[input.index];
    const Eigen::ArrayXd scaled_distances =
        sample.states.row(input.index).transpose().unaryExpr([&](double value) {
          return axis.ComputeDifference(value, state[input.index]) / width;
        });
    kernels *= (-scaled_distances.square() / 2).exp() / (width * std::sqrt(2 * std::numbers::pi));
  }
  return kernels.mean();
}

}  // namespace klplan
