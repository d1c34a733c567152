#pragma once

#include "core/embedding/regression.h"

namespace klplan {

// Regresses the square roots of the errors' sizes, which are nearly Gaussian, on the state. The
// model stays constant unless the validation blocks show a significant variation. `errors` has a
// row for each window, in units of a typical increment.
HeteroscedasticNoiseModel FitHeteroscedasticNoise(const Regression& regression,
                                                  const Transitions& transitions,
                                                  const std::vector<Window>& windows,
                                                  const Matrix& errors);

}  // namespace klplan
