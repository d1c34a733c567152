// Monte Carlo rollouts of the closed loop.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/base/progress.h"
#include "core/simulation/closed_loop.h"
#include "core/simulation/prepared_problem.h"

namespace klplan {

// The same options give every policy the same initial states and the same noise.
struct RolloutOptions {
  int GetSampleInterval() const { return 1 + control_step_count / state_sample_count; }

  std::vector<BoundedVector> initial_states;
  int control_step_count = 0;
  ClosedLoopOptions loop{};
  // Rollout i runs on model i modulo their count. If there are none, on the policy's own.
  std::span<const KernelMap> plant_models{};
  double min_running_cost = 0;  // The costs that count as no excess.
  double min_terminal_cost = 0;
  // The excess cost of a rollout that diverges. Under `first_exit` also the least excess cost of
  // one that does not exit, so that a policy cannot lower its cost by never terminating.
  double failure_cost = 0;
  // Under `first_exit`, a rollout stops at this multiple of its predicted cost plus `failure_cost`.
  double cost_limit_factor = std::numeric_limits<double>::infinity();
  int first_step = 0;  // Within a finite horizon.
  int state_sample_count = 32;
  bool computes_control_variate = false;
  uint64_t seed = 0;
};

struct RolloutResult {
  bool HasExited() const { return termination == TerminationReason::kTerminal; }
  bool HasDiverged() const { return termination >= TerminationReason::kOutOfRange; }
  bool HasEnteredForbidden() const { return forbidden_step >= 0; }

  TerminationReason termination = TerminationReason::kHorizon;
  double cost = 0;            // The user's.
  double excess_cost = 0;     // With the solver's penalties, above the options' minimum costs.
  double violation_cost = 0;  // The part of that which is due to forbidden regions.
  double predicted_cost = 0;  // The first answer's cost-to-go.
  double remaining_cost = 0;  // The discounted cost-to-go at the end, if the task goes on.
  // The cost per second over the second half. Each step adds the expected change in cost-to-go,
  // which sums to zero in the long run and cancels most of the variance of a short one.
  double average_cost_estimate = 0;
  double final_running_cost = 0;  // The mean cost per second over the last quarter.
  double control_variate = 0;     // The noise's first-order effect on the cost. Its mean is zero.
  int forbidden_step = -1;        // The step of dt that first entered a forbidden region.
  bool left_range = false;
  bool left_data = false;
  bool succeeded = false;
  bool reached_action_bound = false;   // Of the search, whether or not that is a limit.
  bool reached_search_radius = false;  // A bound of the search that is not a limit.
  std::vector<BoundedVector> states;   // At even intervals, with wrapped angles.
  BoundedVector final_state;
  BoundedVector mean_final_action;  // Over the last quarter.
};

using RolloutResults = std::vector<RolloutResult>;

// The task's `starts`, or else points of a sequence over the middle of the initial region, from
// `first_index` on.
std::vector<BoundedVector> SampleInitialStates(const PreparedProblem& prepared, int count,
                                               int first_index = 0);

// The options with which a solver compares its candidates.
RolloutOptions MakeSelectionOptions(const PreparedProblem& prepared);

absl::StatusOr<RolloutResults> SimulateRollouts(const Policy& policy, const RolloutOptions& options,
                                                const Progress& progress);

template <typename Projection>
double ComputeMean(const RolloutResults& results, const Projection& projection) {
  double sum = 0;
  for (const RolloutResult& result : results)
    sum += static_cast<double>(std::invoke(projection, result));
  return sum / static_cast<double>(results.size());
}

// How much lower the candidate's excess cost is than the incumbent's, as a fraction of the latter.
// Violations count only where one of a pair avoids them, since their penalty would hide all else.
struct RelativeCostReduction {
  double mean = 0;
  double standard_error = 0;
};
RelativeCostReduction ComparePairedRollouts(const RolloutResults& candidate,
                                            const RolloutResults& incumbent);

}  // namespace klplan
