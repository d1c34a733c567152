#include "core/finite/sparse/assembly_tree.h"

#include <algorithm>
#include <numeric>

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>

namespace klplan::finite {
namespace {

Ids ComputeMinimumDegreeOrder(const SparseMatrix& pattern) {
  const Id size = pattern.GetRowCount();
  const SparseMatrix transpose = ComputeTranspose(pattern, pattern.weights, size);
  Eigen::SparseMatrix<char> symmetric_pattern(size, size);
  symmetric_pattern.reserve(Index{2} * pattern.GetEntryCount() + size);
  Ids last_row(size, kNone);
  for (const Id row : Range(size)) {
    symmetric_pattern.startVec(row);
    symmetric_pattern.insertBackByOuterInnerUnordered(row, last_row[row] = row) = 1;
    for (const SparseMatrix* matrix : {&pattern, &transpose}) {
      for (const Id entry : matrix->GetRowEntries(row)) {
        const Id column = matrix->columns[entry];
        if (std::exchange(last_row[column], row) != row) {
          symmetric_pattern.insertBackByOuterInnerUnordered(row, column) = 1;
        }
      }
    }
  }
  symmetric_pattern.finalize();
  Eigen::PermutationMatrix<Eigen::Dynamic> order;
  Eigen::internal::minimum_degree_ordering(symmetric_pattern, order);
  return {order.indices().begin(), order.indices().end()};
}

void SortEntries(const SparseMatrix& pattern, AssemblyTree& tree) {
  Ids indices(pattern.GetRowCount());
  for (const Id index : Range(pattern.GetRowCount())) indices[tree.order[index]] = index;
  const auto for_each_entry = [&](const auto& visit) {
    for (const Id row : Range(pattern.GetRowCount())) {
      for (const Id entry : pattern.GetRowEntries(row)) {
        const AssemblyTree::Entry permuted_entry{entry, indices[row],
                                                 indices[pattern.columns[entry]]};
        visit(permuted_entry, std::min(permuted_entry.row, permuted_entry.column));
      }
    }
  };
  Ids& starts = tree.entry_starts;
  starts.assign(pattern.GetRowCount() + 2, 0);
  for_each_entry(
      [&](const AssemblyTree::Entry& /*entry*/, Id min_index) { ++starts[min_index + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  tree.entries.resize(pattern.GetEntryCount());
  for_each_entry([&](const AssemblyTree::Entry& entry, Id min_index) {
    tree.entries[starts[min_index + 1]++] = entry;
  });
}

// Relaxed supernode amalgamation: a pivot joins the current front if it is in that front's
// structure and adds few explicit zeros.
class FrontBuilder {
 public:
  explicit FrontBuilder(AssemblyTree& tree)
      : tree_(tree),
        last_front_(tree.order.size(), kNone),
        pending_children_(tree.order.size(), kNone) {}

  void AddPivot(Id pivot) {
    if (last_front_[pivot] == tree_.fronts.size()) {
      const size_t previous_size = structure_.size();
      ExtendStructure(pivot);
      zero_count_ += (structure_.size() - previous_size) * current_front_.pivot_count;
      if (zero_count_ <= std::max<size_t>(12, current_front_.pivot_count * structure_.size() / 8))
        return AppendPivot(pivot);
      structure_.resize(previous_size);
    }
    if (pivot > 0) CloseFront();
    current_front_ = {.first = pivot};
    ExtendStructure(pivot);
    AppendPivot(pivot);
  }

  void CloseFront() {
    std::erase_if(structure_, [&](Id index) {
      return index < current_front_.first + current_front_.pivot_count;
    });
    std::ranges::sort(structure_);
    current_front_.update_count = structure_.size();
    current_front_.update_offset = tree_.update_indices.size();
    current_front_.factor_offset = tree_.factor_entry_count;
    tree_.update_indices.insert(tree_.update_indices.end(), structure_.begin(), structure_.end());
    tree_.factor_entry_count +=
        size_t{current_front_.pivot_count} * (current_front_.size() + current_front_.update_count);
    if (!structure_.empty()) {
      current_front_.next_sibling =
          std::exchange(pending_children_[structure_.front()], tree_.fronts.size());
    }
    tree_.fronts.push_back(current_front_);
    structure_.clear();
    zero_count_ = 0;
  }

 private:
  void ExtendStructure(Id pivot) {
    const Id front = tree_.fronts.size();
    const auto add_index = [&](Id index) {
      if (index > pivot && std::exchange(last_front_[index], front) != front) {
        structure_.push_back(index);
      }
    };
    for (const Id i : Range(tree_.entry_starts[pivot], tree_.entry_starts[pivot + 1])) {
      add_index(std::max(tree_.entries[i].row, tree_.entries[i].column));
    }
    for (Id child = pending_children_[pivot]; child != kNone;
         child = tree_.fronts[child].next_sibling) {
      for (const Id index : tree_.GetUpdateIndices(tree_.fronts[child])) add_index(index);
    }
  }

  void AppendPivot(Id pivot) {
    ++current_front_.pivot_count;
    for (Id child = pending_children_[pivot]; child != kNone;) {
      const Id next = std::exchange(tree_.fronts[child].next_sibling, current_front_.first_child);
      current_front_.first_child = std::exchange(child, next);
    }
  }

  AssemblyTree& tree_;
  Ids last_front_;        // By index, the last front whose structure contains it.
  Ids pending_children_;  // By index, the closed fronts whose first update index it is.
  Ids structure_;
  Front current_front_;
  size_t zero_count_ = 0;
};

// Converts elimination indices to row indices within fronts.
void ConvertToLocalIndices(AssemblyTree& tree) {
  Ids rows(tree.order.size());
  tree.parent_rows.resize(tree.update_indices.size());
  for (const Front& front : tree.fronts) {
    for (const Id pivot : Range(front.pivot_count)) rows[front.first + pivot] = pivot;
    for (Id row = front.pivot_count; const Id index : tree.GetUpdateIndices(front))
      rows[index] = row++;
    const Ids& starts = tree.entry_starts;
    for (const Id i : Range(starts[front.first], starts[front.first + front.pivot_count])) {
      AssemblyTree::Entry& entry = tree.entries[i];
      entry = {entry.entry_index, rows[entry.row], rows[entry.column]};
    }
    for (Id child = front.first_child; child != kNone; child = tree.fronts[child].next_sibling) {
      const Front& child_front = tree.fronts[child];
      for (size_t i = child_front.update_offset;
           const Id index : tree.GetUpdateIndices(child_front)) {
        tree.parent_rows[i++] = rows[index];
      }
    }
  }
}

// Groups small subtrees into the tasks of level 0. Each larger front is a separate task.
void BuildParallelSchedule(AssemblyTree& tree) {
  constexpr double kTargetTaskCount = 24;
  const Id count = tree.fronts.size();
  const double max_task_work =
      static_cast<double>(tree.factor_entry_count) / kTargetTaskCount + 1e4;
  std::vector<double> subtree_work(count);
  Ids parent(count, kNone);
  Ids level(count, 0);
  for (const Id i : Range(count)) {
    const Front& front = tree.fronts[i];
    subtree_work[i] = front.pivot_count * (front.pivot_count + 2.0 * front.update_count);
    for (Id child = front.first_child; child != kNone; child = tree.fronts[child].next_sibling) {
      parent[child] = i;
      subtree_work[i] += subtree_work[child];
      level[i] = std::max(level[i], level[child]);
    }
    if (subtree_work[i] > max_task_work) ++level[i];
  }
  tree.parallel_levels.resize(std::ranges::max(level) + 1);
  Ids task(count);
  double task_work = kInfinity;
  for (const Id i : Range(count) | std::views::reverse) {
    std::vector<Ids>& tasks = tree.parallel_levels[level[i]];
    if (parent[i] != kNone && level[parent[i]] == 0) {
      task[i] = task[parent[i]];
      continue;
    }
    if (level[i] > 0) {
      tasks.emplace_back();
    } else if (task_work + subtree_work[i] > max_task_work) {
      tasks.emplace_back();
      task_work = subtree_work[i];
    } else {
      task_work += subtree_work[i];
    }
    task[i] = tasks.size() - 1;
  }
  for (const Id i : Range(count)) tree.parallel_levels[level[i]][task[i]].push_back(i);
}

}  // namespace

std::optional<AssemblyTree> AssemblyTree::Build(const SparseMatrix& pattern,
                                                double max_memory_bytes) {
  AssemblyTree tree;
  tree.order = ComputeMinimumDegreeOrder(pattern);
  SortEntries(pattern, tree);
  FrontBuilder builder(tree);
  // The active fronts need about as much memory as the factors.
  const auto is_within_memory_limit = [&] {
    return static_cast<double>(2 * sizeof(double) * tree.factor_entry_count) <= max_memory_bytes;
  };
  for (Id pivot = 0; pivot < pattern.GetRowCount() && is_within_memory_limit(); ++pivot)
    builder.AddPivot(pivot);
  builder.CloseFront();
  if (!is_within_memory_limit()) return std::nullopt;
  ConvertToLocalIndices(tree);
  BuildParallelSchedule(tree);
  return tree;
}

}  // namespace klplan::finite
