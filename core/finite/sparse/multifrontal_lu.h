// Multifrontal LU factors of I - s W, where W has no negative entry.
#pragma once

#include "core/base/progress.h"
#include "core/finite/sparse/assembly_tree.h"

namespace klplan::finite {

// Does not pivot. All pivots are then positive if and only if the spectral radius of s W is below
// 1, and no other operation subtracts, so every solution component has the same relative accuracy.
class MultifrontalLu {
 public:
  explicit MultifrontalLu(AssemblyTree tree);

  // Returns false if a pivot is not positive, or on cancellation. `weights` is indexed by pattern
  // entry.
  bool Factor(ConstDoubleSpan weights, double scale, const Progress& progress);
  Vector Solve(const Vector& right_hand_side) const;

 private:
  bool FactorFront(Id front_index, ConstDoubleSpan weights, double scale);
  // `updates` holds each front's contribution to its parent, indexed like `update_indices`.
  void SubstituteForward(const Front& front, Vector& x, Vector& updates) const;
  void SubstituteBackward(const Front& front, Vector& x, Vector& updates) const;

  AssemblyTree tree_;
  // For each front: its pivots' columns, and then the rest of their rows, transposed.
  Vector factors_;
  std::vector<Matrix> blocks_;  // Fronts not yet assembled into their parent.
};

}  // namespace klplan::finite
