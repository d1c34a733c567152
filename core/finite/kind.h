// Which kind of model a spec describes.
#pragma once

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

inline bool IsFinite(const v1::ModelSpec& model) {
  return model.finite_case() != v1::ModelSpec::FINITE_NOT_SET;
}

inline const char* GetKindName(const v1::ModelSpec& model) {
  if (!IsFinite(model)) return "continuous";
  if (model.has_graph()) return "graph";
  return model.has_chain() ? "chain" : "mdp";
}

inline absl::Status RequireContinuousModel(const v1::ModelSpec& model, const char* operation) {
  if (!IsFinite(model)) return absl::OkStatus();
  return MakeFailedPreconditionError(
      "{} is for continuous models, and this one is finite ({}). See docs/finite.md.", operation,
      GetKindName(model));
}

}  // namespace klplan
