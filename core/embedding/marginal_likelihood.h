// Chooses the kernel's widths by the marginal likelihood of a small sample.
#pragma once

#include "core/base/progress.h"
#include "core/embedding/regression.h"

namespace klplan {

// The prior variance of a linear coefficient, with inputs and targets of unit size.
inline constexpr double kLinearPriorVariance = 100;

// The centre of the prior on a width, in standard deviations of its input.
inline constexpr double kDefaultKernelWidth = 2;

struct KernelHyperparameters {
  Kernel kernel;
  Vector variances;           // Of the kernel's term, by column of `targets`.
  Vector ridge_coefficients;  // Noise variance over that variance.
};

// Maximises the evidence of a Gaussian process for each column of `targets`, with the kernel linear
// + the chosen kind. The columns share one width for each input, as the embedding has one kernel.
// The search starts at `initial_width`, in standard deviations of each input. `robust_weights` has
// each row's initial weight, which leave-one-out errors then revise.
KernelHyperparameters TuneKernel(const Regression& regression, const Batch& batch,
                                 const Matrix& targets, const Vector& robust_weights,
                                 double initial_width, const Progress& progress);

}  // namespace klplan
