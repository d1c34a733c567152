// Sparse matrices, which are also directed graphs.
#pragma once

#include <cstdint>
#include <limits>
#include <ranges>
#include <vector>

#include "core/base/algebra.h"

namespace klplan::finite {

// The index of a state, an action, a row or an entry.
using Id = uint32_t;
using Ids = std::vector<Id>;
inline constexpr Id kNone = std::numeric_limits<Id>::max();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline auto Range(Id begin, Id end) { return std::views::iota(begin, end); }
inline auto Range(size_t count) { return Range(0, static_cast<Id>(count)); }

// Compressed rows. A row's columns need not ascend, and may repeat.
struct SparseMatrix {
  Id GetRowCount() const { return static_cast<Id>(starts.size() - 1); }
  Id GetEntryCount() const { return static_cast<Id>(columns.size()); }
  auto GetRowEntries(Id row) const { return Range(starts[row], starts[row + 1]); }

  void Add(Id column, double weight) {
    columns.push_back(column);
    weights.push_back(weight);
  }
  void EndRow() { starts.push_back(GetEntryCount()); }

  double Dot(Id row, const double* x) const { return Dot(row, x, weights.data()); }
  // Uses `entry_weights` with this sparsity pattern.
  double Dot(Id row, const double* x, const double* entry_weights) const {
    const Id* indices = columns.data() + starts[row];
    const Id length = starts[row + 1] - starts[row];
    entry_weights += starts[row];
    const auto term = [&](Id i) { return entry_weights[i] * x[indices[i]]; };
    // On the shortest rows, which are the most common, a loop costs as much as the arithmetic.
    if (length == 4) return (term(0) + term(1)) + (term(2) + term(3));
    if (length == 3) return term(0) + term(1) + term(2);
    double sum = 0;
    for (const Id i : Range(length)) sum += term(i);
    return sum;
  }

  bool operator==(const SparseMatrix&) const = default;

  Ids starts = {0};
  Ids columns;
  std::vector<double> weights;
};

// A non-owning view of a sparsity pattern and weights. Both must outlive it.
struct SparseMatrixView {
  explicit SparseMatrixView(const SparseMatrix& matrix)
      : SparseMatrixView(matrix, matrix.weights) {}
  SparseMatrixView(const SparseMatrix& matrix, ConstDoubleSpan entry_weights)
      : pattern(matrix), weights(entry_weights) {}

  double Dot(Id row, const double* x) const { return pattern.Dot(row, x, weights.data()); }

  const SparseMatrix& pattern;
  ConstDoubleSpan weights;
};

// The transpose of the matrix that has `pattern`'s entries, `weights` and `columns` columns.
SparseMatrix ComputeTranspose(const SparseMatrix& pattern, ConstDoubleSpan weights, Id columns);

// Writes matrix * x, on all cores.
void Multiply(const SparseMatrix& matrix, const Vector& x, Vector& product);

// The strongly connected components of a square matrix's graph.
struct StronglyConnectedComponents {
  explicit StronglyConnectedComponents(const SparseMatrix& graph);

  // The rows of each component that no edge leaves.
  std::vector<Ids> FindClosedClasses(const SparseMatrix& graph) const;

  Ids component_ids;  // By row.
  Id count = 0;
};

}  // namespace klplan::finite
