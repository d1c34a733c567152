#include "core/base/blas.h"

#include "core/base/algebra.h"
#include "core/base/status.h"

// cblas.h clashes with Eigen's own declarations of BLAS.
extern "C" void openblas_set_num_threads(int count);  // NOLINT(readability-identifier-naming)

namespace klplan {

absl::Status PrepareBlas() {
  openblas_set_num_threads(1);
  for (const Index size : {37, 210}) {  // Small and large products use different kernels.
    const Matrix left = Matrix::Random(size, size);
    const Matrix right = Matrix::Random(size, 33);
    const Matrix product = left * right;
    if (!product.isApprox(left.lazyProduct(right), 1e-10)) {
      return MakeFailedPreconditionError(
          "OpenBLAS computes wrong products on this processor. Set OPENBLAS_CORETYPE=Haswell in "
          "the environment and start again.");
    }
  }
  return absl::OkStatus();
}

}  // namespace klplan
