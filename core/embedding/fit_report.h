// Builds the fit report.
#pragma once

#include "core/embedding/fitted_model.h"
#include "core/embedding/selection.h"

namespace klplan {

// Fills in the errors, the kernel and the warnings of `fitted_model.report`, and `control_defect`.
void ReportFit(const Spaces& spaces, const Transitions& transitions, const Regression& regression,
               const std::vector<Window>& windows, const Selection& selection,
               FittedModel& fitted_model);

}  // namespace klplan
