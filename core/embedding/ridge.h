// Robust ridge regression on a basis, with the ridge chosen on validation blocks.
#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "core/embedding/basis.h"

namespace klplan {

// The ridge of a state that the linear part alone predicts.
inline constexpr double kNoKernel = std::numeric_limits<double>::infinity();

// The sums of weighted least squares.
struct NormalEquations {
  NormalEquations(Index features, Index outputs);
  NormalEquations(const Eigen::Ref<const Matrix>& features, const Eigen::Ref<const Matrix>& targets,
                  const Eigen::Ref<const Vector>& weights);

  NormalEquations& Add(const NormalEquations& other, double sign = 1);

  Matrix gram;  // The lower triangle.
  Matrix moments;
  Vector squares;
};

// The ridges of the linear features and of the kernel's.
struct RidgeRegularization {
  Index linear_features = 0;
  double linear = 0;
  double kernel = kNoKernel;

  // The lower Cholesky factor of gram + penalty, without the kernel's features under kNoKernel.
  Matrix Factorize(const Matrix& gram) const;
  // The coefficients of every feature, a column for each of `moments`.
  Matrix Solve(const Matrix& gram, const Matrix& moments) const;
};

// Windows to tune on, sorted into folds that share no validation block.
struct Folds {
  Folds(const Regression& regression, std::vector<Window> sample);

  std::vector<Window> windows;
  std::vector<Index> bounds;
  Batch batch;
};

struct RidgeFit {
  Basis basis;
  std::vector<RidgeRegularization> penalties;  // By state.
  Matrix coefficients;
  Matrix errors;                                     // Held-out, in units of one step's noise.
  std::array<Matrix, kFoldCount> fold_coefficients;  // Each fitted without its fold.
  Vector robust_weights;                             // Each window's Student-t weight.

  Matrix Solve(const NormalEquations& sums) const;
};

// Alternates `rounds` times between choosing each state's ridge, among `ridge_coefficients` and
// kNoKernel, and reweighting the windows by their held-out errors.
RidgeFit CrossValidate(const Folds& folds, Basis basis, std::vector<double> ridge_coefficients,
                       Vector robust_weights, int rounds);

// Fits with a fixed `penalty` and uniform weights.
RidgeFit FitWithRegularization(const Folds& folds, Basis basis, const RidgeRegularization& penalty);

// Whether the held-out loss of `candidate` is significantly lower than that of `incumbent`.
bool HasSignificantlyLowerLoss(const Folds& folds, const RidgeFit& candidate,
                               const RidgeFit& incumbent);

}  // namespace klplan
