// Chooses the kernel, its basis and its ridges for a regression.
#pragma once

#include "core/base/progress.h"
#include "core/embedding/ridge.h"

namespace klplan {

struct Selection {
  RidgeFit fit;
  RidgeFit linear;              // The linear part alone.
  std::vector<Window> windows;  // Those to which the rows of the fits' errors belong.
};

// The linear part alone.
RidgeFit FitLinear(const Regression& regression, const std::vector<Window>& windows);

// Keeps the kernel's part only where validation blocks show that it helps. Otherwise the model is
// linear in its features, and extrapolates. The work is bounded, however many the windows. Kernel
// options that the user set are not tuned.
absl::StatusOr<Selection> SelectModel(const Regression& regression, const Transitions& transitions,
                                      const std::vector<Window>& windows, const Progress& progress);

}  // namespace klplan
