// Expectations under the learned transition law (thesis, equation 4.8).
#pragma once

#include "core/space/spaces.h"

namespace klplan {

// A matrix R with R R' = covariance, which may be singular.
Matrix ComputeMatrixSquareRoot(const Matrix& covariance);

// Equally likely states of a Gaussian law, a column each and with angles wrapped, by quasi-Monte
// Carlo.
Matrix SampleGaussianQuasiRandom(const StateSpace& space, const BoundedVector& mean,
                                 const Matrix& covariance);

}  // namespace klplan
