// The finite model built from uploaded rows.
#pragma once

#include <map>

#include "core/finite/problem/rows.h"
#include "core/finite/solvers/stage.h"

namespace klplan::finite {

// Probabilities that were written with five decimals pass, and are then scaled to sum to one.
inline constexpr double kSumTolerance = 1e-4;

enum class Kind : uint8_t { kGraph, kChain, kMdp };

Kind GetModelKind(const v1::ModelSpec& spec);

// Cheap to copy.
struct Model {
  // The rows of one state, action and step are a group. The last upload that gives a group
  // probabilities defines it, and they must sum to one. Without any, its observed transitions are
  // counted. Rows of a step replace their state's other rows at that step.
  static absl::StatusOr<Model> Create(Kind kind, Rows rows, double max_memory_bytes);

  const TransitionModel& GetDynamics(Id step) const {
    const auto found = dynamics_by_step.find(step);
    return found == dynamics_by_step.end() ? *dynamics : *found->second;
  }
  size_t GetMemoryBytes() const;

  Kind kind = Kind::kChain;
  std::shared_ptr<const Names> states;
  std::shared_ptr<const Names> actions;  // Or the observations of an emission model.
  std::shared_ptr<const TransitionModel> dynamics;
  std::map<Id, std::shared_ptr<const TransitionModel>> dynamics_by_step;  // By step.
  // Whether any transitions were sampled, in which case a state may have no rows.
  bool sampled = false;
  size_t rows = 0;
};

// Returns INVALID_ARGUMENT if `spec` sets a field of continuous models.
absl::Status CheckSpec(const v1::ModelSpec& spec);

absl::Status MakeMemoryLimitError(const char* description, double bytes, double max_memory_bytes);

}  // namespace klplan::finite
