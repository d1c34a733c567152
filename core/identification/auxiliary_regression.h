// Small linear regressions that test what a fitted model has left unexplained. Matrices have a row
// for each window, and increments are in units of Regression::scales.
#pragma once

#include <initializer_list>

#include "core/identification/diagnostics.h"

namespace klplan {

// The mean increments that the cross-validation models predict for the windows they held out,
// without the known effect of `drives`, as in Batch::targets.
Matrix PredictHeldOut(const DiagnosticInputs& inputs, const std::vector<Window>& windows);

// The largest held-out error of any state.
double GetMaxHeldOutError(const FittedModel& fitted_model);

// The same windows, `steps` earlier.
std::vector<Window> ShiftWindows(std::vector<Window> windows, Index steps);

Matrix JoinColumns(std::initializer_list<Matrix> parts);

struct AuxiliaryFit {
  Vector coefficients;
  double held_out_error = 0;  // The winsorised root mean square.
};

// Regresses `target` on `features` with Student-t weights, and cross-validates on the windows'
// folds.
AuxiliaryFit FitAuxiliary(const std::vector<Window>& windows, const Matrix& features,
                          const Vector& target);

}  // namespace klplan
