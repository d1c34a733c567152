// The linear equations of Markov chains: (I - s W) x = b, where W has no negative entry.
#pragma once

#include <optional>

#include "core/finite/sparse/multifrontal_lu.h"

namespace klplan::finite {

// The memory limit and progress reporter of a solve.
struct SolveContext {
  double max_memory_bytes = 0;
  const Progress& progress;
};

// Uses LU for graphs with small separators, such as grids and queues, and BiCGSTAB for rapidly
// mixing graphs. Each is the other's fallback.
class LinearSystem {
 public:
  // The matrix's weights may change before each Prepare.
  LinearSystem(const SparseMatrixView& matrix, const SolveContext& context);

  bool UsesLu() const { return uses_lu_; }

  // Sets s. Returns false if s W is found to have a spectral radius of at least 1.
  bool Prepare(double scale);

  // Refines the initial guess `x`. Returns false if max |residual| / max |x| exceeds `tolerance`.
  bool Solve(const Vector& right_hand_side, double tolerance, Vector& x);

  // For row-stochastic W and s near 1: solves (I - s W) x + offset = b with mean(x) = 0.
  bool SolveWithOffset(const Vector& right_hand_side, double tolerance, Vector& x, double& offset);

 private:
  bool Solve(const Vector& right_hand_side, double tolerance, bool use_rank_one_shift, Vector& x);
  bool Factor();

  const SparseMatrixView matrix_;
  const SolveContext context_;
  bool uses_lu_ = false;
  bool exceeds_memory_limit_ = false;
  int max_iterations_ = 0;
  double scale_ = 1;
  std::optional<MultifrontalLu> lu_;
};

}  // namespace klplan::finite
