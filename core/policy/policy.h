// The immutable result of a solve, and its query.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/policy/regulator.h"
#include "core/policy/step_evaluator.h"
#include "core/policy/value_function.h"

namespace klplan {

// The values are those of klplan.v1.AnswerStatus.
enum class ActionStatus : uint8_t {
  kOk = 1,
  kOutsideData,
  kOutsideRange,
  kForbidden,
  kTerminal,
  kPastHorizon
};

struct ControlOutput {
  BoundedVector action;
  double cost_to_go = 0;
  ActionStatus action_status = ActionStatus::kOk;
};

// A query tries each sequence of `depth` actions, each held for `hold_steps`.
struct LookAhead {
  // The greatest depth at which a query evaluates the model only a few times.
  static int GetMaxDepth(const ActionGrid& actions);

  int hold_steps = 1;
  int depth = 1;
  // Refinements of the first action on the exact model, which the search only interpolates.
  int newton_iteration_count = 0;
};

struct Policy {
  const ActionSpace& GetActionLimits() const {
    return action_limits ? *action_limits : problem->spaces.action;
  }

  // The policy whose search answers at `state`: a nested one, or this one.
  const Policy& SelectPolicy(const BoundedVector& state) const;
  // With the nested policies, and `controller_count` controllers.
  size_t EstimateMemoryBytes(size_t controller_count) const;

  std::shared_ptr<const Problem> problem;
  // The cost-to-go from a step's mean outcome, before its noise is drawn.
  std::shared_ptr<const ValueFunction> value_function;
  LookAhead look_ahead;
  std::optional<Regulator> regulator;
  // The model's current actions, if an update has restricted them since the solve. Decide projects
  // every action onto them. Set on the outermost policy only, and not part of its stored record.
  std::optional<ActionSpace> action_limits{};
  // Finer policies on small domains around goals. The last one that applies answers.
  std::vector<Policy> local_policies{};
  // A local policy applies in its domain where its cost-to-go is at most this. That sublevel set is
  // invariant under it, so control does not alternate between two policies.
  double handover_value = 0;
  // Coarser policies on ever larger domains, for states outside this one's.
  std::vector<Policy> outer_policies{};
};

// Answers queries of one policy. Each thread has its own; its calls allocate nothing unless they
// reject. The policy must outlive it.
class Controller {
 public:
  explicit Controller(const Policy& policy);

  // Checks a user's query, and predicts through the commands that a delay has left pending.
  absl::StatusOr<ControlOutput> EvaluateQuery(ConstDoubleSpan state, ConstDoubleSpan recent_actions,
                                              std::optional<double> time = std::nullopt);

  // Gives an allowed action for any finite state, by looking ahead through the model.
  // `step` counts from the start of a finite horizon.
  ControlOutput ComputeAction(const BoundedVector& state, int step = 0);

  const Spaces& spaces() const { return problem_.spaces; }
  StepEvaluator& step_evaluator() { return step_evaluator_; }

 private:
  ControlOutput ComputeUnrestrictedAction(const BoundedVector& state, int step);
  ControlOutput ComputeActionBySearch(const BoundedVector& state, int step);
  InterpolatedAction SearchActions(const BoundedVector& state, int step, int depth);
  double EvaluateAction(const BoundedVector& state, const StepPrediction& prediction, int step,
                        int depth);
  ActionStatus ClassifyState(const BoundedVector& state, int step, double uncertainty);
  absl::StatusOr<int> ReadStep(std::optional<double> time) const;

  const Policy& policy_;
  const Problem& problem_;
  const double hold_discount_;
  StepEvaluator step_evaluator_;
  std::vector<ActionGridPredictions> predictions_by_depth_;  // By depth.
  bool is_near_constraint_ = false;  // For some action of the current search.
  std::vector<std::unique_ptr<Controller>> nested_controllers_;
};

}  // namespace klplan
