#include "core/identification/diagnostics.h"

namespace klplan {

Defect FindControlDefect(const DiagnosticInputs& inputs) {
  return FindFalseInvariant(inputs)
      .or_else([&] { return FindMissingStateOrDelay(inputs); })
      .or_else([&] { return FindUnidentifiableAction(inputs); })
      .or_else([&] { return FindUninformativeModel(inputs); });
}

}  // namespace klplan
