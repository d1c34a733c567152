#pragma once

#include "core/embedding/basis.h"

namespace klplan {

// The windows that follow at least `lag` steps of their own episode.
std::vector<Window> SelectWindowsWithHistory(const Transitions& transitions,
                                             const std::vector<Window>& windows, Index lag);

// Linear and kernel features of the state alone, a row for each window.
Matrix ComputeStateTerms(const Regression& regression, const std::vector<Window>& windows,
                         const Basis& fitted);

// The covariance of what a regression on `terms` leaves of `columns`. The first `state_count`
// columns are increments, whose outliers are downweighted.
Matrix ComputePartialCovariance(const Matrix& terms, const Matrix& columns, Index state_count);

// The input delay in steps, to a quarter step, that best explains the increments. Zero unless it is
// significantly better than no delay. `fitted` is the basis of the mean.
double EstimateInputDelay(const Regression& regression, const Transitions& transitions,
                          const std::vector<Window>& windows, const Basis& fitted);

}  // namespace klplan
