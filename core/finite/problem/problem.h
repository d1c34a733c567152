// A finite model together with a task.
#pragma once

#include "core/finite/problem/model.h"
#include "klplan/v1/task.pb.h"

namespace klplan::finite {

enum class Criterion : uint8_t { kFirstExit, kDiscounted, kAverage, kFiniteHorizon };

// A stored policy must fit in one database record.
inline constexpr double kMaxPolicyBytes = 900 << 20U;

struct Problem {
  // `task` must have passed CheckTask. Returns INVALID_ARGUMENT for unknown states and non-finite
  // costs.
  static absl::StatusOr<Problem> Create(Model model, const v1::TaskSpec& task,
                                        double max_memory_bytes);

  const Names& GetStateNames() const { return *model.states; }
  void SetDynamics(TransitionModel dynamics) {
    stage.dynamics = model.dynamics = std::make_shared<TransitionModel>(std::move(dynamics));
  }

  Model model;
  Criterion criterion = Criterion::kFirstExit;
  StageProblem stage;  // Its transition model is the model's.
  Id horizon = 0;
  Matrix costs_by_step;  // A column for each step, where they replace the stage's costs.
  Vector final_costs;
};

// Returns each state's terminal cost: infinite if forbidden, and kNonTerminal if not terminal.
absl::StatusOr<Vector> ReadTerminalCosts(const Names& states, const v1::TaskSpec& task);

// Reindexes `samples` by the chain's states, and returns each one's transition matrix entry, or
// kNone if it starts at a terminal state. Fails on a transition of zero probability. `role` is for
// messages.
absl::StatusOr<Ids> MatchSamples(const Problem& problem, const std::string& role, Rows& samples);

// Returns FAILED_PRECONDITION for a non-terminal state without rows, which is probably misspelt.
absl::Status CheckAllStatesHaveTransitions(const Problem& problem);

}  // namespace klplan::finite
