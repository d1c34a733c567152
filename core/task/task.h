// A checked task, and the evaluation of its expressions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/space/spaces.h"
#include "core/task/condition.h"
#include "klplan/v1/task.pb.h"

namespace klplan {

struct Task {
  // Rejects a spec that breaks a rule of task.proto, naming the field.
  static absl::StatusOr<Task> Create(const v1::TaskSpec& spec, const Spaces& spaces);

  bool can_exit() const { return !spec.terminal().empty(); }
  // Returns `hold`, truncated so that a hold from `step` ends by the horizon.
  int ClampStepsToHorizon(int step, int hold) const {
    return horizon > 0 ? std::min(hold, horizon - step) : hold;
  }

  v1::TaskSpec spec;
  double discount = 1;  // For one dt.
  int horizon = 0;      // In steps. Zero unless it is finite.
};

// A task's expressions, compiled. Not thread-safe; its calls allocate nothing.
class Costs {
 public:
  struct Terminal {
    Condition when;
    Expression cost;
  };

  static absl::StatusOr<Costs> Create(const v1::TaskSpec& spec, const Spaces& spaces);

  // Seconds into a finite horizon, for the calls that follow.
  void SetTime(double seconds) { time_ = seconds; }
  double time() const { return time_; }
  bool varies_in_time() const { return varies_in_time_; }

  // The user's cost per second.
  double EvaluateRunningCost(const BoundedVector& state, const BoundedVector& action) const {
    return Evaluate(*running_cost_, state, action);
  }
  double EvaluateFinalCost(const BoundedVector& state) const {
    return final_cost_ ? Evaluate(*final_cost_, state) : 0;
  }
  // The cost of the first terminal condition that holds, if any does.
  std::optional<double> EvaluateExitCost(const BoundedVector& state) const;
  double EvaluateTerminalCost(const Terminal& terminal, const BoundedVector& state) const {
    return Evaluate(terminal.cost, state);
  }
  bool IsForbidden(const BoundedVector& state) const;
  bool IsSuccess(const BoundedVector& state) const {
    return success_ && success_->Holds(state, time_);
  }

  const std::vector<Terminal>& terminals() const { return terminals_; }
  const std::vector<Condition>& forbidden() const { return forbidden_; }
  const std::optional<Condition>& success() const { return success_; }

 private:
  Costs() = default;
  double Evaluate(const Expression& expression, const BoundedVector& state,
                  const BoundedVector& action = BoundedVector()) const;

  double time_ = 0;
  bool varies_in_time_ = false;
  std::optional<Expression> running_cost_;
  std::optional<Expression> final_cost_;
  std::vector<Terminal> terminals_;
  std::vector<Condition> forbidden_;
  std::optional<Condition> success_;
};

}  // namespace klplan
