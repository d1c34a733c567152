#include "core/preprocessing/episodes.h"

#include <algorithm>
#include <span>

#include "core/base/hash.h"

namespace klplan {

void ReplayRows(const Transitions& transitions, Index begin, Index end, TransitionSink& sink) {
  for (Index row = begin; row < end; ++row) {
    const bool is_continued = row + 1 < transitions.size() && transitions.continues(row + 1);
    sink.Add(transitions.state(row), transitions.action(row),
             is_continued ? BoundedVector(transitions.state(row + 1))
                          : BoundedVector(transitions.state(row) + transitions.increment(row)));
  }
}

TransitionSource MakeMemorySource(const Transitions& transitions) {
  return [&transitions](TransitionSink& sink) {
    ReplayRows(transitions, 0, transitions.size(), sink);
    return absl::OkStatus();
  };
}

Transitions SortEpisodes(const Spaces& spaces, const Transitions& transitions) {
  struct RowRange {
    Index begin;
    Index end;
  };
  std::vector<RowRange> episodes;
  for (Index row = 0; row < transitions.size(); ++row) {
    if (!transitions.continues(row)) episodes.push_back({row, row});
    ++episodes.back().end;
  }
  // Each row is stored as [state, increment, action], and the rows are contiguous.
  const auto get_values = [&](const RowRange& episode) {
    return std::span(transitions.state(episode.begin).data(),
                     transitions.action(episode.end - 1).data() + spaces.action.size());
  };
  std::ranges::sort(episodes, std::ranges::lexicographical_compare, get_values);
  // Fisher-Yates, since std::shuffle's result differs between standard libraries.
  for (size_t count = episodes.size(); count > 1; --count) {
    std::swap(episodes[count - 1], episodes[CombineHash(0, count) % count]);
  }
  Transitions sorted(spaces);
  for (const auto& [begin, end] : episodes) ReplayRows(transitions, begin, end, sorted);
  return sorted;
}

}  // namespace klplan
