// The immutable result of solving a finite model, and its query.
#pragma once

#include "core/finite/problem/problem.h"
#include "klplan/v1/policy_service.pb.h"

namespace klplan::finite {

enum class Origin : uint8_t { kExact, kApproximate, kInferred };

// A truncated singular value decomposition of a Green's function. See methods/green.h.
struct GreenBasis {
  Vector singular_values;
  Matrix right;        // A row for each terminal state that can be stepped to.
  Matrix left;         // A row for each state, times the singular values.
  Vector base_values;  // The cost-to-go at no terminal cost.
  Vector masses;       // The weights under which the right vectors are orthonormal.
};

struct PolicyOutput {
  struct Outcome {
    Id state;
    double probability;
  };

  double cost_to_go = 0;
  v1::AnswerStatus status = v1::ANSWER_STATUS_FINE;
  Id action = kNone;              // An MDP's.
  std::vector<Outcome> outcomes;  // Empty after termination.
};

// A query is one Bellman backup. A graph's policy, and a stationary MDP's, retain only the selected
// transitions. Thread-safe.
struct Policy {
  const Names& GetStateNames() const { return problem.GetStateNames(); }
  // Returns INVALID_ARGUMENT unless `time` is a non-negative integer, or 0 without a finite
  // horizon.
  absl::StatusOr<Id> ConvertTimeToStep(double time) const;
  // Reuses the memory of `output`. Without a finite horizon, `step` is ignored.
  void ComputeAction(Id state, Id step, PolicyOutput& output) const;
  // The cost of a step from a state, which for an inferred policy is the result.
  double GetStateCost(Id state) const;
  size_t GetMemoryBytes() const;

  Problem problem;  // Without `costs_by_step` and `final_costs`.
  Matrix values;    // A column for each step to the horizon, inclusive.
  Origin origin = Origin::kExact;
  // Whether the data determine each state's value and cost. Empty if not applicable.
  std::vector<bool> is_value_identified;
  std::vector<bool> is_cost_identified;
  GreenBasis basis;
};

}  // namespace klplan::finite
