#include "server/models/sample.h"

#include "core/finite/kind.h"
#include "server/models/fit_cache.h"

namespace klplan {

absl::StatusOr<v1::SampleTransitionsResponse> SampleUploads(
    Store& store, const v1::SampleTransitionsRequest& request) {
  constexpr Index kMaxSampleCount = 10'000;  // Fits in one message at the maximum dimension.
  KLPLAN_TRY(const StoredModel model, store.GetModel(request.model_id()));
  KLPLAN_CHECK(RequireContinuousModel(model.model.spec(), "SampleTransitions"));
  KLPLAN_TRY(const Spaces spaces, Spaces::Create(model.model.spec()));
  KLPLAN_TRY(const Dataset dataset, Dataset::SelectNonEmptyUploads(store, model, request.labels()));
  KLPLAN_TRY(const TransitionReservoir subsample, dataset.ReadSubsample(store, spaces, Progress()));
  const Transitions& transitions = subsample.transitions();
  const Index count = std::min({transitions.size(), kMaxSampleCount,
                                request.count() == 0 ? kMaxSampleCount : Index{request.count()}});

  v1::SampleTransitionsResponse response;
  response.set_transitions(subsample.added_count());
  const auto add_columns = [&](const char* prefix, const std::vector<std::string>& names,
                               const auto& get_row) {
    for (Index i = 0; i < std::ssize(names); ++i) {
      v1::Column& column = *response.mutable_table()->add_columns();
      column.set_name(prefix + names[i]);
      for (Index k = 0; k < count; ++k)
        column.add_values(get_row(k * transitions.size() / count)[i]);
    }
  };
  add_columns("", spaces.state.GetNames(), [&](Index row) { return transitions.state(row); });
  add_columns("", spaces.action.GetNames(), [&](Index row) { return transitions.action(row); });
  add_columns("next_", spaces.state.GetNames(), [&](Index row) {
    BoundedVector successor = transitions.state(row) + transitions.increment(row);
    spaces.state.Wrap(successor);
    return successor;
  });
  return response;
}

}  // namespace klplan
