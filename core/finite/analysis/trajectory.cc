#include "core/finite/analysis/trajectory.h"

#include "core/finite/problem/queries.h"
#include "core/finite/sparse/best_first.h"

namespace klplan::finite {
namespace {

struct StateSequence {
  Ids states;  // Last first.
  double negative_log_probability = kInfinity;
};

// Dijkstra's algorithm.
StateSequence FindMostProbableExitPath(const Policy& policy, Id start) {
  Vector negative_log_probability = Vector::Constant(policy.GetStateNames().size(), kInfinity);
  negative_log_probability[start] = 0;
  Ids predecessor(negative_log_probability.size(), kNone);
  PolicyOutput output;
  StateSequence path;
  VisitBestFirst({start}, negative_log_probability, [&](Id state, const auto& decrease_key) {
    policy.ComputeAction(state, 0, output);
    for (const auto& [next, probability] : output.outcomes) {
      if (decrease_key(next, negative_log_probability[state] - std::log(probability)))
        predecessor[next] = state;
    }
    if (output.status != v1::ANSWER_STATUS_TERMINAL) return true;
    path.negative_log_probability = negative_log_probability[state];
    for (; state != kNone; state = predecessor[state]) path.states.push_back(state);
    return false;
  });
  return path;
}

// Viterbi's algorithm over reachable states, pruned by the best terminated path.
absl::StatusOr<StateSequence> FindMostProbableFixedLengthPath(const Policy& policy, Id start,
                                                              const ForecastOptions& forecast,
                                                              const SolveContext& context) {
  struct TrellisNode {
    Id state;
    Id predecessor;  // An index in `nodes`.
    double negative_log_probability;
  };
  std::vector<TrellisNode> nodes = {{start, kNone, 0}};
  Ids last_node_index(policy.GetStateNames().size(), 0);  // By state.
  PolicyOutput output;
  TrellisNode best{kNone, kNone, kInfinity};
  for (Id step_count = 0, begin = 0; begin < nodes.size(); ++step_count) {
    KLPLAN_CHECK(context.progress.CheckNotCancelled());
    const Id end = nodes.size();
    if (const double bytes = 2.0 * sizeof(TrellisNode) * end; bytes > context.max_memory_bytes) {
      return MakeMemoryLimitError("The trajectory's search", bytes, context.max_memory_bytes);
    }
    for (const Id i : Range(std::exchange(begin, end), end)) {
      const TrellisNode from = nodes[i];
      if (from.negative_log_probability >= best.negative_log_probability) continue;
      policy.ComputeAction(from.state, forecast.step + step_count, output);
      if (step_count == forecast.steps || output.outcomes.empty()) {
        best = from;
        continue;
      }
      for (const auto& [next, probability] : output.outcomes) {
        const TrellisNode node{next, i, from.negative_log_probability - std::log(probability)};
        if (last_node_index[next] < end) {
          last_node_index[next] = nodes.size();
          nodes.push_back(node);
        } else if (node.negative_log_probability <
                   nodes[last_node_index[next]].negative_log_probability) {
          nodes[last_node_index[next]] = node;
        }
      }
    }
  }
  StateSequence path{{best.state}, best.negative_log_probability};
  for (Id i = best.predecessor; i != kNone; i = nodes[i].predecessor)
    path.states.push_back(nodes[i].state);
  return path;
}

}  // namespace

absl::Status SendTrajectory(const v1::ForecastRequest& request, const Policy& policy,
                            const std::function<bool(const v1::Trajectory&)>& send,
                            const SolveContext& context) {
  KLPLAN_TRY(const ForecastOptions forecast, ForecastOptions::Read(request, policy));
  Index start = 0;
  if (forecast.start.maxCoeff(&start) < 1)
    return MakeInvalidArgumentError("A trajectory starts from one state.");
  KLPLAN_TRY(const StateSequence path,
             forecast.steps ? FindMostProbableFixedLengthPath(policy, start, forecast, context)
                            : FindMostProbableExitPath(policy, start));
  if (path.states.empty()) {
    return MakeFailedPreconditionError("No run from {} reaches a goal under this policy.",
                                       policy.GetStateNames().GetQuotedName(start));
  }
  v1::Trajectory chunk;
  PolicyOutput output;
  for (Id step = forecast.step; const Id& state : path.states | std::views::reverse) {
    const bool is_last = &state == path.states.data();
    chunk.add_state_names(std::string(policy.GetStateNames()[state]));
    if (policy.problem.model.kind == Kind::kMdp && !is_last) {
      policy.ComputeAction(state, step, output);
      chunk.add_action_names(std::string((*policy.problem.model.actions)[output.action]));
    }
    chunk.add_times(step++);
    if (!is_last && chunk.times_size() < kMaxNamesPerMessage) continue;
    chunk.set_log_probability(0 - path.negative_log_probability);
    if (!send(std::exchange(chunk, {}))) return absl::CancelledError();
  }
  return absl::OkStatus();
}

}  // namespace klplan::finite
