#include "core/finite/sparse/sparse.h"

#include <algorithm>
#include <numeric>

#include "core/base/parallel.h"

namespace klplan::finite {

SparseMatrix ComputeTranspose(const SparseMatrix& pattern, ConstDoubleSpan weights, Id columns) {
  SparseMatrix result{Ids(columns + 2), Ids(pattern.GetEntryCount()),
                      std::vector<double>(pattern.GetEntryCount())};
  for (const Id column : pattern.columns) ++result.starts[column + 2];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  for (const Id row : Range(pattern.GetRowCount())) {
    for (const Id entry : pattern.GetRowEntries(row)) {
      const Id index = result.starts[pattern.columns[entry] + 1]++;
      result.columns[index] = row;
      result.weights[index] = weights[entry];
    }
  }
  result.starts.pop_back();
  return result;
}

void Multiply(const SparseMatrix& matrix, const Vector& x, Vector& product) {
  product.resize(matrix.GetRowCount());
  ParallelSweep(matrix.GetRowCount(), [&](Id begin, Id end) {
    for (const Id row : Range(begin, end)) product[row] = matrix.Dot(row, x.data());
  });
}

// Tarjan's algorithm with an explicit stack, because paths can have millions of rows.
StronglyConnectedComponents::StronglyConnectedComponents(const SparseMatrix& graph)
    : component_ids(graph.GetRowCount(), kNone) {
  struct StackFrame {
    Id row;
    Id entry;
    Id low_link;
  };
  Ids discovery_index(graph.GetRowCount(), kNone);
  Ids component_stack;
  std::vector<StackFrame> call_stack;
  Id visit_count = 0;
  const auto push_row = [&](Id row) {
    discovery_index[row] = visit_count++;
    component_stack.push_back(row);
    call_stack.push_back({row, graph.starts[row], discovery_index[row]});
  };
  for (const Id root : Range(graph.GetRowCount())) {
    if (discovery_index[root] == kNone) push_row(root);
    while (!call_stack.empty()) {
      if (StackFrame& top = call_stack.back(); top.entry < graph.starts[top.row + 1]) {
        const Id next = graph.columns[top.entry++];
        if (discovery_index[next] == kNone) {
          push_row(next);
        } else if (discovery_index[next] < top.low_link && component_ids[next] == kNone) {
          top.low_link = discovery_index[next];
        }
        continue;
      }
      const StackFrame finished_frame = call_stack.back();
      call_stack.pop_back();
      if (finished_frame.low_link < discovery_index[finished_frame.row]) {
        call_stack.back().low_link = std::min(call_stack.back().low_link, finished_frame.low_link);
        continue;
      }
      for (; component_ids[finished_frame.row] == kNone; component_stack.pop_back())
        component_ids[component_stack.back()] = count;
      ++count;
    }
  }
}

std::vector<Ids> StronglyConnectedComponents::FindClosedClasses(const SparseMatrix& graph) const {
  std::vector<Ids> members(count);
  std::vector<bool> has_outgoing_edge(count);
  for (const Id row : Range(graph.GetRowCount())) {
    for (const Id entry : graph.GetRowEntries(row)) {
      if (component_ids[graph.columns[entry]] != component_ids[row])
        has_outgoing_edge[component_ids[row]] = true;
    }
  }
  for (const Id row : Range(graph.GetRowCount())) {
    if (!has_outgoing_edge[component_ids[row]]) members[component_ids[row]].push_back(row);
  }
  std::erase_if(members, [](const Ids& rows) { return rows.empty(); });
  return members;
}

}  // namespace klplan::finite
