// Finds the defects that make a fitted model unfit for control.
#pragma once

#include <optional>
#include <string>

#include "core/embedding/fitted_model.h"
#include "core/embedding/selection.h"

namespace klplan {

struct DiagnosticInputs {
  const Spaces& spaces;
  const Transitions& transitions;
  const Regression& regression;
  const std::vector<Window>& windows;
  const Selection& selection;
  const FittedModel& fitted_model;  // Complete, but for its `control_defect`.
};

// Each returns a message with the cause and the remedy, or nothing.
using Defect = std::optional<std::string>;

// The model's errors are large, and a state marked `invariant` explains most of them.
Defect FindFalseInvariant(const DiagnosticInputs& inputs);
// The model's errors are large, and earlier increments or actions explain most of them.
Defect FindMissingStateOrDelay(const DiagnosticInputs& inputs);
// An action is so nearly a function of the states and the other actions that the data does not
// determine its effect.
Defect FindUnidentifiableAction(const DiagnosticInputs& inputs);
// No state is predicted significantly better than without the model.
Defect FindUninformativeModel(const DiagnosticInputs& inputs);

// Returns the first of the above. Later ones are often its consequences.
Defect FindControlDefect(const DiagnosticInputs& inputs);

}  // namespace klplan
