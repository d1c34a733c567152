#include "core/embedding/ridge.h"

#include <algorithm>
#include <map>
#include <utility>

#include <Eigen/Cholesky>

#include "core/base/parallel.h"
#include "core/base/statistics.h"
#include "core/embedding/marginal_likelihood.h"
#include "core/embedding/robust.h"

namespace klplan {
namespace {

constexpr double kMinLossReduction = 1e-4;

std::vector<Window> SortByFold(std::vector<Window> windows) {
  std::ranges::stable_sort(windows, {}, &Window::fold);
  return windows;
}

struct HeldOutResult {
  Matrix errors;
  std::array<Matrix, kFoldCount> coefficients;
};

// The sums of each fold, and then of them all.
std::vector<NormalEquations> SumFolds(const Folds& folds, const Matrix& features,
                                      const Vector& weights) {
  std::vector<NormalEquations> sums(kFoldCount + 1, {features.cols(), folds.batch.targets.cols()});
  ParallelForEach(kFoldCount, [&](Index fold) {
    const auto rows = Eigen::seqN(folds.bounds[fold], folds.bounds[fold + 1] - folds.bounds[fold]);
    sums[fold] = {features(rows, Eigen::all), folds.batch.targets(rows, Eigen::all), weights(rows)};
  });
  for (int fold = 0; fold < kFoldCount; ++fold) sums.back().Add(sums[fold]);
  return sums;
}

// The outcome under each penalty.
std::vector<HeldOutResult> EvaluateHeldOut(const Folds& folds, const Matrix& features,
                                           const std::vector<NormalEquations>& sums,
                                           const std::vector<RidgeRegularization>& penalties) {
  const Batch& batch = folds.batch;
  const Index states = batch.targets.cols();
  std::vector<HeldOutResult> results(penalties.size(), {batch.targets, {}});
  ParallelForEach(kFoldCount, [&](Index fold) {
    const NormalEquations training_sums = NormalEquations(sums.back()).Add(sums[fold], -1);
    Matrix all(features.cols(), states * std::ssize(penalties));
    ParallelForEach(std::ssize(penalties), [&](Index k) {
      all.middleCols(k * states, states) = results[k].coefficients[fold] =
          penalties[k].Solve(training_sums.gram, training_sums.moments);
    });
    const auto rows = Eigen::seqN(folds.bounds[fold], folds.bounds[fold + 1] - folds.bounds[fold]);
    const Matrix predicted = features(rows, Eigen::all) * all;
    for (Index k = 0; k < std::ssize(results); ++k) {
      results[k].errors(rows, Eigen::all) -= predicted.middleCols(k * states, states);
    }
  });
  for (HeldOutResult& result : results)
    result.errors.array().colwise() *= batch.precision.array().sqrt();
  return results;
}

// Gives each state the penalty with the least loss. Ties go to the first.
void SelectRegularization(const std::vector<RidgeRegularization>& penalties,
                          const std::vector<HeldOutResult>& results, RidgeFit& fit) {
  Vector scales = ComputeErrorScales(results.front().errors);
  fit.fold_coefficients = results.front().coefficients;
  Matrix candidate_statistics(scales.size(), std::ssize(results));
  ParallelForEach(candidate_statistics.cols(), [&](Index k) {
    candidate_statistics.col(k) =
        results[k].errors.allFinite() ? ComputeErrorScales(results[k].errors) : scales;
  });
  scales = candidate_statistics.rowwise().minCoeff();
  ParallelForEach(candidate_statistics.cols(), [&](Index k) {
    candidate_statistics.col(k) = ComputeStudentLoss(results[k].errors, scales).colwise().mean();
  });
  Vector min_losses = Vector::Constant(scales.size(), std::numeric_limits<double>::infinity());
  for (Index k = 0; k < candidate_statistics.cols(); ++k) {
    const Vector loss = candidate_statistics.col(k);
    for (Index i = 0; i < loss.size(); ++i) {
      if (loss[i] < min_losses[i]) {
        min_losses[i] = loss[i];
        fit.penalties[i] = penalties[k];
        fit.errors.col(i) = results[k].errors.col(i);
        for (int fold = 0; fold < kFoldCount; ++fold) {
          fit.fold_coefficients[fold].col(i) = results[k].coefficients[fold].col(i);
        }
      }
    }
  }
}

}  // namespace

NormalEquations::NormalEquations(Index features, Index outputs)
    : gram(Matrix::Zero(features, features)),
      moments(Matrix::Zero(features, outputs)),
      squares(Vector::Zero(outputs)) {}

NormalEquations::NormalEquations(const Eigen::Ref<const Matrix>& features,
                                 const Eigen::Ref<const Matrix>& targets,
                                 const Eigen::Ref<const Vector>& weights)
    : NormalEquations(features.cols(), targets.cols()) {
  constexpr Index kRows = 256;  // Their weighted copy stays in cache.
  Matrix rows;
  for (Index first = 0; first < features.rows(); first += kRows) {
    const Index count = std::min(kRows, features.rows() - first);
    const Vector roots = weights.segment(first, count).cwiseSqrt();
    rows = roots.asDiagonal() * features.middleRows(first, count);
    gram.selfadjointView<Eigen::Lower>().rankUpdate(rows.transpose());
    if (targets.cols() == 0) continue;
    const Matrix weighted_targets = roots.asDiagonal() * targets.middleRows(first, count);
    moments.noalias() += rows.transpose() * weighted_targets;
    squares += weighted_targets.colwise().squaredNorm();
  }
}

NormalEquations& NormalEquations::Add(const NormalEquations& other, double sign) {
  gram += sign * other.gram;
  moments += sign * other.moments;
  squares += sign * other.squares;
  return *this;
}

Matrix RidgeRegularization::Factorize(const Matrix& gram) const {
  const Index used = kernel == kNoKernel ? linear_features : gram.rows();
  Matrix factor = gram.topLeftCorner(used, used);
  factor.diagonal() *= 1 + 1e-12;  // Outweighs the rounding in a large sum.
  factor.diagonal().head(linear_features).array() += linear;
  factor.diagonal().tail(used - linear_features).array() += kernel;
  const Eigen::LLT<Eigen::Ref<Matrix>> in_place(factor);
  return factor;
}

Matrix RidgeRegularization::Solve(const Matrix& gram, const Matrix& moments) const {
  const Matrix factor = Factorize(gram);
  Matrix coefficients = Matrix::Zero(moments.rows(), moments.cols());
  const Matrix half = factor.triangularView<Eigen::Lower>().solve(moments.topRows(factor.rows()));
  coefficients.topRows(factor.rows()) =
      factor.transpose().triangularView<Eigen::Upper>().solve(half);
  return coefficients;
}

Folds::Folds(const Regression& regression, std::vector<Window> sample)
    : windows(SortByFold(std::move(sample))), batch(regression, windows) {
  for (int fold = 0; fold <= kFoldCount; ++fold) {
    bounds.push_back(std::ranges::lower_bound(windows, fold, {}, &Window::fold) - windows.begin());
  }
}

Matrix RidgeFit::Solve(const NormalEquations& sums) const {
  Matrix solved(sums.moments.rows(), sums.moments.cols());
  ParallelForEach(solved.cols(), [&](Index i) {
    solved.col(i) = penalties[i].Solve(sums.gram, sums.moments.col(i));
  });
  return solved;
}

RidgeFit CrossValidate(const Folds& folds, Basis basis, std::vector<double> ridge_coefficients,
                       Vector robust_weights, int rounds) {
  const Batch& batch = folds.batch;
  const Matrix features = basis.ComputeFeatures(batch);
  RidgeFit fit{std::move(basis),
               std::vector<RidgeRegularization>(batch.targets.cols()),
               {},
               batch.targets,
               {},
               std::move(robust_weights)};
  ridge_coefficients.insert(ridge_coefficients.begin(), kNoKernel);
  constexpr double kMinRidgeCoefficient = 1e-8;
  std::vector<NormalEquations> sums;
  for (int round = 0; round < rounds; ++round) {
    std::vector<RidgeRegularization> penalties;
    penalties.reserve(ridge_coefficients.size());
    for (const double ridge : ridge_coefficients) {
      penalties.push_back({batch.linear.cols(), kMinRidgeCoefficient, ridge});
    }
    sums = SumFolds(folds, features, batch.precision.cwiseProduct(fit.robust_weights));
    SelectRegularization(penalties, EvaluateHeldOut(folds, features, sums, penalties), fit);
    fit.robust_weights = ComputeStudentWeights(fit.errors, ComputeErrorScales(fit.errors));
  }
  for (Index i = 0; i < fit.errors.cols(); ++i) {
    const double noise = std::pow(ComputeRobustDeviation(fit.errors.col(i)), 2);
    fit.penalties[i].linear = std::max(noise / kLinearPriorVariance, kMinRidgeCoefficient);
  }
  fit.coefficients = fit.Solve(sums.back());
  return fit;
}

RidgeFit FitWithRegularization(const Folds& folds, Basis basis,
                               const RidgeRegularization& penalty) {
  const Batch& batch = folds.batch;
  const Matrix features = basis.ComputeFeatures(batch);
  const std::vector<NormalEquations> sums = SumFolds(folds, features, batch.precision);
  HeldOutResult result = EvaluateHeldOut(folds, features, sums, {penalty}).front();
  RidgeFit fit{std::move(basis),
               std::vector(batch.targets.cols(), penalty),
               {},
               std::move(result.errors),
               std::move(result.coefficients),
               Vector::Ones(batch.size())};
  fit.coefficients = fit.Solve(sums.back());
  return fit;
}

bool HasSignificantlyLowerLoss(const Folds& folds, const RidgeFit& candidate,
                               const RidgeFit& incumbent) {
  const Vector scales =
      ComputeErrorScales(candidate.errors).cwiseMin(ComputeErrorScales(incumbent.errors));
  const Vector loss_reductions =
      (ComputeStudentLoss(incumbent.errors, scales) - ComputeStudentLoss(candidate.errors, scales))
          .rowwise()
          .sum();
  const double mean = loss_reductions.mean();
  std::map<int, double> block_deviations;  // Errors within a block are not independent.
  for (Index i = 0; i < loss_reductions.size(); ++i)
    block_deviations[folds.windows[i].validation_block_index] += loss_reductions[i] - mean;
  double variance = 0;
  for (const auto& [validation_block_index, deviation] : block_deviations)
    variance += deviation * deviation;
  return mean > kMinLossReduction && loss_reductions.sum() > 1.5 * std::sqrt(variance);
}

}  // namespace klplan
