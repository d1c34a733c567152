#include "core/finite/sparse/multifrontal_lu.h"

#include <atomic>

#include "core/base/parallel.h"

namespace klplan::finite {
namespace {

constexpr double kMinPivot = 1e-15;

// Eliminates the first `pivot_count` unknowns in place, which leaves L, U and the Schur complement.
bool EliminateDense(Eigen::Ref<Matrix> block, Index pivot_count) {
  const Index size = block.rows();
  if (pivot_count <= 2 || size <= 16) {
    for (Index p = 0; p < pivot_count; ++p) {
      if (!(block(p, p) > kMinPivot)) return false;
      const Index remaining_count = size - p - 1;
      auto column = block.col(p).tail(remaining_count);
      column *= 1 / block(p, p);
      for (Index j = p + 1; j < size; ++j)
        block.col(j).tail(remaining_count) -= block(p, j) * column;
    }
    return true;
  }
  auto pivot_block = block.topLeftCorner(pivot_count, pivot_count);
  const Index second_half_count = pivot_count - pivot_count / 2;
  if (!EliminateDense(pivot_block, pivot_count / 2) ||
      !EliminateDense(pivot_block.bottomRightCorner(second_half_count, second_half_count),
                      second_half_count)) {
    return false;
  }
  const Index remaining_count = size - pivot_count;
  if (remaining_count == 0) return true;
  auto lower = block.bottomLeftCorner(remaining_count, pivot_count);
  auto upper = block.topRightCorner(pivot_count, remaining_count);
  pivot_block.triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(lower);
  pivot_block.triangularView<Eigen::UnitLower>().solveInPlace(upper);
  block.bottomRightCorner(remaining_count, remaining_count).noalias() -= lower * upper;
  return true;
}

}  // namespace

MultifrontalLu::MultifrontalLu(AssemblyTree tree)
    : tree_(std::move(tree)),
      factors_(static_cast<Index>(tree_.factor_entry_count)),
      blocks_(tree_.fronts.size()) {}

bool MultifrontalLu::Factor(ConstDoubleSpan weights, double scale, const Progress& progress) {
  std::atomic<bool> succeeded = true;
  for (const std::vector<Ids>& level : tree_.parallel_levels) {
    ParallelForEach(std::ssize(level), [&](Index task) {
      for (const Id front : level[task]) {
        if (!succeeded) return;
        if (progress.cancelled() || !FactorFront(front, weights, scale)) succeeded = false;
      }
    });
  }
  return succeeded;
}

bool MultifrontalLu::FactorFront(Id front_index, ConstDoubleSpan weights, double scale) {
  const Front& front = tree_.fronts[front_index];
  Matrix& block = blocks_[front_index];
  block.setZero(front.size(), front.size());
  block.diagonal().head(front.pivot_count).setOnes();
  const Ids& starts = tree_.entry_starts;
  for (const Id i : Range(starts[front.first], starts[front.first + front.pivot_count])) {
    const AssemblyTree::Entry& entry = tree_.entries[i];
    block(entry.row, entry.column) -= scale * weights[entry.entry_index];
  }
  for (Id child = front.first_child; child != kNone; child = tree_.fronts[child].next_sibling) {
    const Front& child_front = tree_.fronts[child];
    const std::span<const Id> rows = tree_.GetParentRows(child_front);
    Matrix child_block;
    child_block.swap(blocks_[child]);
    for (size_t j = 0; j < rows.size(); ++j) {
      double* destination = &block(0, rows[j]);
      const double* source =
          &child_block(child_front.pivot_count, child_front.pivot_count + static_cast<Index>(j));
      for (size_t i = 0; i < rows.size(); ++i) destination[rows[i]] += source[i];
    }
  }
  if (!EliminateDense(block, front.pivot_count)) return false;
  double* factor_data = factors_.data() + front.factor_offset;
  factor_data = std::copy_n(block.data(), size_t{front.size()} * front.pivot_count, factor_data);
  Eigen::Map<Matrix>(factor_data, front.update_count, front.pivot_count) =
      block.topRightCorner(front.pivot_count, front.update_count).transpose();
  if (front.update_count == 0) block = Matrix();
  return true;
}

Vector MultifrontalLu::Solve(const Vector& right_hand_side) const {
  Vector x = right_hand_side(absl::MakeConstSpan(tree_.order));
  Vector updates(std::ssize(tree_.update_indices));
  for (const std::vector<Ids>& level : tree_.parallel_levels) {
    ParallelForEach(std::ssize(level), [&](Index task) {
      for (const Id front : level[task]) SubstituteForward(tree_.fronts[front], x, updates);
    });
  }
  for (const std::vector<Ids>& level : tree_.parallel_levels | std::views::reverse) {
    ParallelForEach(std::ssize(level), [&](Index task) {
      for (const Id front : level[task] | std::views::reverse)
        SubstituteBackward(tree_.fronts[front], x, updates);
    });
  }
  Vector solution(x.size());
  solution(absl::MakeConstSpan(tree_.order)) = x;
  return solution;
}

void MultifrontalLu::SubstituteForward(const Front& front, Vector& x, Vector& updates) const {
  const size_t pivot_count = front.pivot_count;
  const size_t update_count = front.update_count;
  double* pivot_values = x.data() + front.first;
  double* update_values = updates.data() + front.update_offset;
  std::fill_n(update_values, update_count, 0);
  for (Id child = front.first_child; child != kNone; child = tree_.fronts[child].next_sibling) {
    const Front& child_front = tree_.fronts[child];
    for (const double* source = updates.data() + child_front.update_offset;
         const Id row : tree_.GetParentRows(child_front)) {
      (row < pivot_count ? pivot_values[row] : update_values[row - pivot_count]) += *source++;
    }
  }
  const double* column = factors_.data() + front.factor_offset;
  for (size_t p = 0; p < pivot_count; ++p, column += pivot_count + update_count) {
    const double solved = pivot_values[p];
    for (size_t i = p + 1; i < pivot_count; ++i) pivot_values[i] -= column[i] * solved;
    for (size_t i = 0; i < update_count; ++i) update_values[i] -= column[pivot_count + i] * solved;
  }
}

void MultifrontalLu::SubstituteBackward(const Front& front, Vector& x, Vector& updates) const {
  const Eigen::Map<const Matrix> columns(factors_.data() + front.factor_offset, front.size(),
                                         front.pivot_count);
  const Eigen::Map<const Matrix> rows(columns.data() + columns.size(), front.update_count,
                                      front.pivot_count);
  double* pivot_values = x.data() + front.first;
  auto solved = updates.segment(static_cast<Index>(front.update_offset), front.update_count);
  for (Index i = 0; const Id index : tree_.GetUpdateIndices(front)) solved[i++] = x[index];
  for (Index p = 0; p < rows.cols(); ++p) pivot_values[p] -= rows.col(p).dot(solved);
  for (Index p = rows.cols() - 1; p >= 0; --p) {
    const double value = pivot_values[p] /= columns(p, p);
    for (Index i = 0; i < p; ++i) pivot_values[i] -= columns(i, p) * value;
  }
}

}  // namespace klplan::finite
