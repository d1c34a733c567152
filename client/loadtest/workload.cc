#include "client/loadtest/workload.h"

#include "core/base/statistics.h"
#include "core/space/spaces.h"

namespace klplan {
namespace {

constexpr int kDistinctStateCount = 4096;

void FillQuasiRandomStates(const Spaces& spaces, std::vector<v1::QueryRequest>& queries) {
  for (int i = 0; i < std::ssize(queries); ++i) {
    for (const double x :
         spaces.state.MapFromUnitCube(GetLowDiscrepancyPoint(i, spaces.state.size())))
      queries[i].add_state(x);
    for (int pending = 0; pending < spaces.CountPendingActions(); ++pending) {
      for (const double u : spaces.action.GetSafeAction()) queries[i].add_recent_actions(u);
    }
  }
}

}  // namespace

Workload::Workload(const LoadTarget& target, int batch_size)
    : queries(std::max(kDistinctStateCount, batch_size), target.request_template) {
  const std::vector<std::string>& names = target.state_names;
  if (names.empty()) FillQuasiRandomStates(Spaces::Create(target.model).value(), queries);
  for (size_t i = 0; !names.empty() && i < queries.size(); ++i) {
    queries[i].set_state_name(names[i % names.size()]);
  }
  batch.set_model_id(target.request_template.model_id());
  batch.set_task(target.request_template.task());
  batch.set_time(target.request_template.time());
  batch.set_policy_version(target.request_template.policy_version());
  for (int i = 0; i < batch_size; ++i) {
    batch.mutable_states()->MergeFrom(queries[i].state());
    batch.mutable_recent_actions()->MergeFrom(queries[i].recent_actions());
    if (!names.empty()) batch.add_state_names(queries[i].state_name());
  }
}

}  // namespace klplan
