#pragma once

#include <queue>

#include "core/finite/sparse/sparse.h"

namespace klplan::finite {

// Visits each row once in ascending key order (Dijkstra's algorithm) while visit(row, decrease_key)
// returns true. decrease_key(other, key) returns whether it lowered an unvisited row's key. `keys`
// must be infinite except at `sources`.
template <typename Visit>
void VisitBestFirst(const Ids& sources, Vector& keys, const Visit& visit) {
  struct QueueEntry {
    double key;
    Id row;
    bool operator<(const QueueEntry& other) const { return key > other.key; }
  };
  std::priority_queue<QueueEntry> queue;
  for (const Id row : sources) queue.push({keys[row], row});
  std::vector<bool> visited(keys.size());
  const auto decrease_key = [&](Id row, double key) {
    if (!(key < keys[row]) || visited[row]) return false;
    queue.push({keys[row] = key, row});
    return true;
  };
  while (!queue.empty()) {
    const Id row = queue.top().row;
    queue.pop();
    if (visited[row]) continue;
    visited[row] = true;
    if (!visit(row, decrease_key)) return;
  }
}

}  // namespace klplan::finite
