#pragma once

#include "core/base/progress.h"
#include "core/finite/sparse/sparse.h"

namespace klplan::finite {

struct BicgstabOptions {
  double scale = 1;
  // Whether to add mean(x) to each row, which moves the eigenvalue of constants away from zero.
  bool use_rank_one_shift = false;
  double tolerance = 0;  // On max |residual| / max |x|.
  int max_iterations = 0;
};

// Solves (I - scale W) x = right_hand_side by BiCGSTAB, starting at `x`. Returns whether it
// converged.
bool SolveBicgstab(const SparseMatrixView& matrix, const Vector& right_hand_side,
                   const BicgstabOptions& options, Vector& x, const Progress& progress);

}  // namespace klplan::finite
