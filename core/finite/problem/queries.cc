#include "core/finite/problem/queries.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/finite/integer_name.h"

namespace klplan::finite {
namespace {

constexpr int kMaxListLength = 10'000;
constexpr size_t kMaxPathBytes = 3'000'000;

absl::StatusOr<Id> FindStateByNumber(const Names& states, double state) {
  const std::optional<int64_t> number = ParseInteger(state);
  return states.FindState(number ? fmt::format_int(*number).str() : fmt::format("{}", state));
}

bool IsMoreProbable(const PolicyOutput::Outcome& a, const PolicyOutput::Outcome& b) {
  return a.probability != b.probability ? a.probability > b.probability : a.state < b.state;
}

std::string_view GetActionName(const Policy& policy, const PolicyOutput& output) {
  if (output.action != kNone) return (*policy.problem.model.actions)[output.action];
  if (output.outcomes.empty()) return "";
  return policy.GetStateNames()[std::ranges::min(output.outcomes, IsMoreProbable).state];
}

absl::Status FillPath(const Policy& policy, Id node, v1::FiniteAnswer& response) {
  if (policy.problem.model.kind != Kind::kGraph) {
    return MakeInvalidArgumentError(
        "Only a graph has paths. For this model, use `klplan trajectory`.");
  }
  if (policy.values(node, 0) == kInfinity) return absl::OkStatus();
  const SparseMatrix& successors = policy.problem.model.dynamics->transition_matrix;
  for (size_t bytes = 0; bytes < kMaxPathBytes;
       node = successors.columns[successors.starts[node]]) {
    const std::string_view name = policy.GetStateNames()[node];
    response.add_path(name.data(), name.size());
    bytes += name.size() + 3;
    if (successors.GetRowEntries(node).empty()) return absl::OkStatus();
  }
  response.Clear();
  return MakeError(absl::StatusCode::kResourceExhausted,
                   "The path is too long for one answer. Use `klplan trajectory`.");
}

}  // namespace

absl::Status FillQueryResponse(const v1::QueryRequest& request, const Policy& policy,
                               v1::Answer& response) {
  const bool uses_names = !request.state_name().empty();
  if (request.state_size() != (uses_names ? 0 : 1)) {
    return MakeInvalidArgumentError(
        "A finite model's query needs one state: a state_name, or a whole number.");
  }
  const Names& states = policy.GetStateNames();
  KLPLAN_TRY(const Id state, uses_names ? states.FindState(request.state_name())
                                        : FindStateByNumber(states, request.state(0)));
  KLPLAN_TRY(const Id step, policy.ConvertTimeToStep(request.time()));
  v1::FiniteAnswer& finite_response = *response.mutable_finite();
  if (request.path()) KLPLAN_CHECK(FillPath(policy, state, finite_response));
  thread_local PolicyOutput output;
  policy.ComputeAction(state, step, output);
  response.set_cost_to_go(output.cost_to_go);
  response.set_status(output.status);
  finite_response.set_action(std::string(GetActionName(policy, output)));
  if (const std::optional<int64_t> number = ParseInteger(finite_response.action())) {
    response.add_action(static_cast<double>(*number));
  }
  std::ranges::sort(output.outcomes, IsMoreProbable);
  for (const auto& [next, probability] : output.outcomes | std::views::take(kMaxListLength)) {
    finite_response.add_next_states(std::string(states[next]));
    finite_response.add_probabilities(probability);
  }
  return absl::OkStatus();
}

absl::Status FillQueryResponse(const v1::QueryBatchRequest& request, const Policy& policy,
                               v1::QueryBatchResponse& batch_response) {
  const bool uses_names = request.states().empty();
  const int count = uses_names ? request.state_names_size() : request.states_size();
  if (count > kMaxListLength || (!uses_names && !request.state_names().empty())) {
    return MakeInvalidArgumentError(
        "A finite model's batch is up to {} state_names, or else whole numbers.", kMaxListLength);
  }
  KLPLAN_TRY(const Id step, policy.ConvertTimeToStep(request.time()));
  PolicyOutput output;
  for (int i = 0; i < count; ++i) {
    const absl::StatusOr<Id> state =
        uses_names ? policy.GetStateNames().FindState(request.state_names(i))
                   : FindStateByNumber(policy.GetStateNames(), request.states(i));
    if (!state.ok()) return AnnotateStatus(fmt::format("State {}", i + 1), state.status());
    policy.ComputeAction(*state, step, output);
    batch_response.add_action_names(std::string(GetActionName(policy, output)));
    batch_response.add_costs_to_go(output.cost_to_go);
    batch_response.add_statuses(output.status);
  }
  return absl::OkStatus();
}

absl::Status ListValues(const v1::ListValuesRequest& request, const Policy& policy,
                        const std::function<bool(const v1::ListValuesResponse&)>& send) {
  if (request.step() > policy.problem.horizon) {
    return MakeInvalidArgumentError("The step is {}, but this policy's last is {}.", request.step(),
                                    policy.problem.horizon);
  }
  const uint64_t state_count = policy.GetStateNames().size();
  const Id count =
      request.sample() == 0 ? state_count : std::min<uint64_t>(request.sample(), state_count);
  for (Id begin = 0; begin < count; begin += kMaxNamesPerMessage) {
    v1::ListValuesResponse chunk;
    chunk.add_names("state");
    for (const Id i : Range(begin, std::min(begin + kMaxNamesPerMessage, count))) {
      const Id state = i * state_count / count;
      chunk.add_state_names(std::string(policy.GetStateNames()[state]));
      chunk.add_costs_to_go(policy.values(state, request.step()));
      if (policy.origin != Origin::kInferred) continue;
      chunk.add_state_costs(policy.GetStateCost(state));
      chunk.add_identified(policy.is_cost_identified[state]);
    }
    if (!send(chunk)) return absl::CancelledError();
  }
  return absl::OkStatus();
}

}  // namespace klplan::finite
