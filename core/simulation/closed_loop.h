// The one closed loop: a policy's public query driving a model of the plant.
#pragma once

#include <optional>
#include <vector>

#include "core/policy/policy.h"

namespace klplan {

enum class TerminationReason : uint8_t { kHorizon, kTerminal, kOutOfRange, kNonFinite };

struct ClosedLoopOptions {
  // Steps of dt for which each answer is held. Above one, it trades fidelity for time.
  int action_repeat_steps = 1;
  // Without noise or model error, the query's prediction cancels the delay exactly.
  bool includes_delay = true;
  // Seconds by which the plant's delay exceeds the model's. The policy does not know of them.
  double undeclared_delay = 0;
};

struct ControlStep {
  ControlOutput control_output;
  BoundedVector mean_state;   // The successor before its noise.
  double cost = 0;            // The user's, with any terminal cost, discounted to the step's start.
  bool is_forbidden = false;  // Whether the step ends in a forbidden region or passes through one.
  std::optional<TerminationReason> termination;
};

// Not thread-safe. The policy and the plant model must outlive it.
class ClosedLoop {
 public:
  ClosedLoop(const Policy& policy, const KernelMap& plant_model, ClosedLoopOptions options = {});
  explicit ClosedLoop(const Policy& policy)
      : ClosedLoop(policy, policy.problem->dynamics, {.includes_delay = false}) {}

  // The commands that a delay leaves pending are those that the policy would have chosen.
  // Returns the cost-to-go at `state`.
  double Reset(const BoundedVector& state, int step = 0);

  // Queries the policy, applies the delayed commands, and adds `noise` unless it is empty.
  ControlStep Advance(const BoundedVector& noise = {});

  const BoundedVector& state() const { return state_; }  // Angles are not wrapped.
  int step() const { return step_; }
  StepEvaluator& plant() { return plant_; }

 private:
  ControlOutput Query();
  // The action and the increment over one dt, during which the pending commands advance by one.
  StepPrediction ApplyDelayedCommand(const BoundedVector& state, const BoundedVector& command);
  void ApplyCommand(ControlStep& result, double& discount_factor);
  std::optional<TerminationReason> FindTermination() const;

  const Problem& problem_;
  const ClosedLoopOptions options_;
  const double delay_steps_;  // The plant's.
  Controller controller_;
  StepEvaluator plant_;
  Matrix pending_commands_;  // A column each, oldest first.
  BoundedVector state_;
  int step_ = 0;
};

}  // namespace klplan
