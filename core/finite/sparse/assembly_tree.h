// The symbolic analysis of a multifrontal LU factorisation, which depends only on the sparsity
// pattern.
#pragma once

#include <optional>
#include <span>

#include "core/finite/sparse/sparse.h"

namespace klplan::finite {

// A dense square block, in which a run of consecutive unknowns is eliminated.
struct Front {
  Id size() const { return pivot_count + update_count; }

  Id first = 0;  // The first pivot's index in the elimination order.
  Id pivot_count = 0;
  Id update_count = 0;  // The non-pivot rows that the pivots update.
  Id first_child = kNone;
  Id next_sibling = kNone;
  size_t update_offset = 0;  // In AssemblyTree::update_indices.
  size_t factor_offset = 0;  // In the factors.
};

struct AssemblyTree {
  // Orders by approximate minimum degree. Returns nullopt if the factors exceed `max_memory_bytes`.
  static std::optional<AssemblyTree> Build(const SparseMatrix& pattern, double max_memory_bytes);

  std::span<const Id> GetUpdateIndices(const Front& front) const {
    return {update_indices.data() + front.update_offset, front.update_count};
  }

  std::span<const Id> GetParentRows(const Front& front) const {
    return {parent_rows.data() + front.update_offset, front.update_count};
  }

  Ids order;  // The row at each elimination index.
  // Sorted by the smaller elimination index: the entry's index, and its position in that pivot's
  // front.
  struct Entry {
    Id entry_index;
    Id row;
    Id column;
  };
  std::vector<Entry> entries;
  Ids entry_starts;

  std::vector<Front> fronts;      // Children come before their parent.
  Ids update_indices;             // Elimination indices, ascending within each front.
  Ids parent_rows;                // For each of those, its row in the front's parent.
  size_t factor_entry_count = 0;  // In the factors.
  // Each level is a list of independent tasks, and each task is a list of fronts.
  std::vector<std::vector<Ids>> parallel_levels;
};

}  // namespace klplan::finite
