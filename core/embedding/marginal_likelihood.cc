#include "core/embedding/marginal_likelihood.h"

#include <limits>
#include <numbers>
#include <stdexcept>

#include <LBFGSB.h>

#include "core/base/parallel.h"
#include "core/embedding/basis.h"
#include "core/embedding/robust.h"

// lapacke.h clashes with Eigen's own declarations of BLAS.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void dpotrf_(const char* side, const int* n, double* a, const int* lda, int* info);
extern "C" void dpotri_(const char* side, const int* n, double* a, const int* lda, int* info);
// NOLINTEND(readability-identifier-naming)

namespace klplan {
namespace {

// A weak log-normal prior keeps widths that the data says nothing of bounded.
constexpr double kLogWidthDeviation = 1.5;
constexpr double kInfeasibleObjective = 1e6;

// Replaces the lower triangle by that of the inverse. Returns the log determinant, or NaN.
double InvertInPlace(Matrix& matrix) {
  const int size = static_cast<int>(matrix.rows());
  int info = 0;
  dpotrf_("L", &size, matrix.data(), &size, &info);
  if (info != 0) return std::numeric_limits<double>::quiet_NaN();
  const double log_determinant = 2 * matrix.diagonal().array().log().sum();
  dpotri_("L", &size, matrix.data(), &size, &info);
  return log_determinant;
}

// The sum of weights times the derivative of log g(gap) in the log width. See KernelType.
double ComputeWidthDerivative(KernelType kernel_type, const auto& differences,
                              const auto& weights) {
  if (kernel_type == KernelType::kMatern) {
    const Eigen::ArrayXd a = kMaternRate * differences.abs();
    return (a.square() * (1 + a) / (3 + 3 * a + a.square()) * weights).sum();
  }
  const double gaussian = 2 * (differences.square() * weights).sum();
  if (kernel_type == KernelType::kGaussian) return gaussian;
  const Eigen::ArrayXd phases = kWaveletFrequency * differences;
  return gaussian + (phases * phases.tan() * weights).sum();
}

// The negative log evidence per row, in [log widths, log kernel variances, log noise variances].
class MarginalLikelihoodObjective {
 public:
  MarginalLikelihoodObjective(const Regression& regression, const Batch& batch,
                              const Matrix& targets, double initial_width, const Progress& progress)
      : kernel_type_(GetKernelType(regression.spaces.kernel.kind)),
        inputs_(batch.linear.rightCols(batch.linear.cols() - 1)),
        targets_(targets),
        precision_(batch.precision),
        linear_gram_(kLinearPriorVariance * batch.linear * batch.linear.transpose()),
        inverses_(targets.cols()),
        errors_(targets),
        progress_(progress) {
    for (const auto* inputs : {&regression.encoder.states, &regression.encoder.actions}) {
      for (const Input& input : *inputs) {
        input_of_feature_.insert(input_of_feature_.end(), input.feature_count(), width_count_++);
      }
    }
    best_ = MakeParameters(initial_width, 0.3, 0.03);
  }

  // Minimises from the best parameters so far, with new row weights.
  void Optimize(const Vector& robust_weights, int iterations) {
    relative_noise_variances_ = precision_.cwiseProduct(robust_weights).cwiseInverse();
    best_value_ = kInfeasibleObjective;
    LBFGSpp::LBFGSBParam<double> options;
    options.m = 12;
    options.epsilon = 1e-4;
    options.delta = 2e-4;
    options.past = 2;
    options.max_iterations = iterations;
    options.max_linesearch = 6;
    Vector parameters = best_;
    double value = 0;
    try {
      LBFGSpp::LBFGSBSolver<double>(options).minimize(
          *this, parameters, value, MakeParameters(0.03, 1e-6, 1e-8), MakeParameters(300, 300, 30));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // The line search throws at the limit of precision. best_ holds the result either way.
    } catch (const std::logic_error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  double operator()(const Vector& parameters, Vector& gradient) {
    gradient.setZero();
    if (progress_.cancelled() || !parameters.allFinite()) return kInfeasibleObjective;
    const Vector inverse_length_scales = ComputeInverseLengthScales(parameters);
    const Matrix gram = ComputeGramMatrix({kernel_type_, inverse_length_scales}, inputs_, inputs_);
    Vector values(outputs());
    Matrix errors(targets_.rows(), outputs());
    ParallelForEach(outputs(), [&](Index output) {
      values[output] = Evaluate(output, parameters, gram, gradient, errors);
    });
    if (!values.allFinite()) {
      gradient.setZero();
      return kInfeasibleObjective;
    }
    for (Index output = 1; output < outputs(); ++output) inverses_[0] += inverses_[output];
    AddWidthGradient(inverses_[0], inverse_length_scales, gradient);
    const Vector prior_z_scores =
        (parameters.head(width_count_).array() - std::log(kDefaultKernelWidth)) /
        kLogWidthDeviation;
    gradient.head(width_count_) += prior_z_scores / kLogWidthDeviation;
    const auto rows = static_cast<double>(targets_.rows());
    gradient /= rows;
    const double value = (values.sum() + prior_z_scores.squaredNorm() / 2) / rows;
    if (value < best_value_) {
      best_value_ = value;
      best_ = parameters;
      errors_ = errors;
    }
    return value;
  }

  // Leave-one-out errors at the best point, in units of one step's noise.
  Matrix errors() const { return precision_.cwiseSqrt().asDiagonal() * errors_; }

  KernelHyperparameters GetHyperparameters() const {
    return {{kernel_type_, ComputeInverseLengthScales(best_)},
            best_.segment(width_count_, outputs()).array().exp(),
            (best_.tail(outputs()) - best_.segment(width_count_, outputs())).array().exp()};
  }

 private:
  Index outputs() const { return targets_.cols(); }

  Vector MakeParameters(double width, double kernel_variance, double noise_variance) const {
    Vector parameters = Vector::Constant(width_count_ + 2 * outputs(), std::log(kernel_variance));
    parameters.head(width_count_).setConstant(std::log(width));
    parameters.tail(outputs()).setConstant(std::log(noise_variance));
    return parameters;
  }

  Vector ComputeInverseLengthScales(const Vector& parameters) const {
    return (-parameters(input_of_feature_).array()).exp() / std::numbers::sqrt2;
  }

  // With W = inverse(K) - a a' and a = inverse(K) y, the derivative is trace(W dK) / 2. Leaves the
  // lower triangle of W times the kernel's term, entry by entry, in inverses_.
  double Evaluate(Index output, const Vector& parameters, const Matrix& gram, Vector& gradient,
                  Matrix& errors) {
    const Index kernel_index = width_count_ + output;
    const Index noise_index = kernel_index + outputs();
    const double variance = std::exp(parameters[kernel_index]);
    const Vector noise = std::exp(parameters[noise_index]) * relative_noise_variances_;
    Matrix& inverse = inverses_[output];
    inverse = linear_gram_ + variance * gram;
    inverse.diagonal() += noise;
    const double log_determinant = InvertInPlace(inverse);
    const Vector dual = inverse.selfadjointView<Eigen::Lower>() * targets_.col(output);
    errors.col(output) = dual.cwiseQuotient(inverse.diagonal());
    gradient[noise_index] = (inverse.diagonal() - dual.cwiseAbs2()).dot(noise) / 2;
    for (Index j = 0; j < dual.size(); ++j) {
      const Index tail_size = dual.size() - j;
      auto column = inverse.col(j).tail(tail_size);
      column = variance *
               (column - dual[j] * dual.tail(tail_size)).cwiseProduct(gram.col(j).tail(tail_size));
      gradient[kernel_index] += column.sum() - column[0] / 2;
    }
    return (log_determinant + dual.dot(targets_.col(output))) / 2;
  }

  void AddWidthGradient(const Matrix& weighted, const Vector& inverse_length_scales,
                        Vector& gradient) const {
    for (Index j = 0; j < inputs_.rows(); ++j) {
      const Index tail_size = inputs_.rows() - j;
      for (Index f = 0; f < inputs_.cols(); ++f) {
        const auto differences =
            inverse_length_scales[f] * (inputs_.col(f).tail(tail_size).array() - inputs_(j, f));
        gradient[input_of_feature_[f]] += ComputeWidthDerivative(
            kernel_type_, differences, weighted.col(j).tail(tail_size).array());
      }
    }
  }

  KernelType kernel_type_;
  Matrix inputs_;
  const Matrix& targets_;
  Vector precision_;
  Matrix linear_gram_;
  std::vector<Matrix> inverses_;
  Matrix errors_;
  const Progress& progress_;
  Index width_count_ = 0;
  std::vector<Index> input_of_feature_;
  Vector relative_noise_variances_;
  Vector best_;
  double best_value_ = kInfeasibleObjective;
};

}  // namespace

KernelHyperparameters TuneKernel(const Regression& regression, const Batch& batch,
                                 const Matrix& targets, const Vector& robust_weights,
                                 double initial_width, const Progress& progress) {
  MarginalLikelihoodObjective objective(regression, batch, targets, initial_width, progress);
  objective.Optimize(robust_weights, 12);
  for (const int iterations : {8, 12}) {
    const Matrix errors = objective.errors();
    // Only gross errors are discounted here, so that hard regions still shape the kernel.
    objective.Optimize(ComputeStudentWeights(errors, 3 * ComputeErrorScales(errors)).cwiseMin(1),
                       iterations);
  }
  return objective.GetHyperparameters();
}

}  // namespace klplan
