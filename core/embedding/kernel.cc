#include "core/embedding/kernel.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/embedding/kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace klplan::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Beyond this the kernel is zero for every purpose, and its products would turn subnormal.
constexpr double kMaxExponent = 80;

// Rows [begin, end), whose number is a multiple of the tag's lanes.
template <KernelType kKernelType, typename Tag>
void ComputeKernelLanes(Tag tag, const double* points, size_t count, size_t features,
                        const double* point, size_t begin, size_t end, double* out) {
  const auto one = hn::Set(tag, 1.0);
  const auto max_exponent = hn::Set(tag, kMaxExponent);
  for (size_t i = begin; i < end; i += hn::Lanes(tag)) {
    auto distance = hn::Zero(tag);
    auto factor = one;
    for (size_t f = 0; f < features; ++f) {
      const auto difference =
          hn::Sub(hn::LoadU(tag, points + f * count + i), hn::Set(tag, point[f]));
      if constexpr (kKernelType == KernelType::kMatern) {
        const auto a =
            hn::Min(hn::Mul(hn::Abs(difference), hn::Set(tag, kMaternRate)), max_exponent);
        distance = hn::Add(distance, a);
        factor = hn::Mul(factor, hn::MulAdd(a, hn::MulAdd(a, hn::Set(tag, 1.0 / 3), one), one));
      } else {
        distance = hn::MulAdd(difference, difference, distance);
      }
      if constexpr (kKernelType == KernelType::kWavelet) {
        factor = hn::Mul(factor, hn::Cos(tag, hn::Mul(hn::Min(hn::Abs(difference), max_exponent),
                                                      hn::Set(tag, kWaveletFrequency))));
      }
    }
    const auto exponent = hn::Neg(hn::Min(distance, max_exponent));
    if constexpr (kKernelType == KernelType::kGaussian) {
      hn::StoreU(exponent, tag, out + i);
    } else {
      hn::StoreU(hn::IfThenElseZero(hn::Lt(distance, max_exponent),
                                    hn::Mul(factor, hn::Exp(tag, exponent))),
                 tag, out + i);
    }
  }
  // In a loop of their own, successive exponentials overlap.
  for (size_t i = begin; kKernelType == KernelType::kGaussian && i < end; i += hn::Lanes(tag)) {
    hn::StoreU(hn::Exp(tag, hn::LoadU(tag, out + i)), tag, out + i);
  }
}

template <KernelType kKernelType>
void ComputeTypedKernelRow(const double* points, size_t count, size_t features, const double* point,
                           double* out) {
  const hn::ScalableTag<double> tag;
  const size_t vectorized_count = count - count % hn::Lanes(tag);
  ComputeKernelLanes<kKernelType>(tag, points, count, features, point, 0, vectorized_count, out);
  ComputeKernelLanes<kKernelType>(hn::CappedTag<double, 1>(), points, count, features, point,
                                  vectorized_count, count, out);
}

void ComputeKernelRowImpl(KernelType kernel_type, const double* points, size_t count,
                          size_t features, const double* point, double* out) {
  const auto row =
      kernel_type == KernelType::kGaussian ? ComputeTypedKernelRow<KernelType::kGaussian>
      : kernel_type == KernelType::kMatern ? ComputeTypedKernelRow<KernelType::kMatern>
                                           : ComputeTypedKernelRow<KernelType::kWavelet>;
  row(points, count, features, point, out);
}

void AddDotProductsImpl(const double* weights, size_t count, size_t columns, const double* row,
                        double* out) {
  const hn::ScalableTag<double> tag;
  const size_t lanes = hn::Lanes(tag);
  for (size_t j = 0; j < columns; ++j) {
    const double* column = weights + j * count;
    auto even = hn::Zero(tag);
    auto odd = hn::Zero(tag);
    size_t i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      even = hn::MulAdd(hn::LoadU(tag, column + i), hn::LoadU(tag, row + i), even);
      odd = hn::MulAdd(hn::LoadU(tag, column + i + lanes), hn::LoadU(tag, row + i + lanes), odd);
    }
    double sum = hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
    for (; i < count; ++i) sum += column[i] * row[i];
    out[j] += sum;
  }
}

}  // namespace klplan::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace klplan {

HWY_EXPORT(ComputeKernelRowImpl);
HWY_EXPORT(AddDotProductsImpl);

void ComputeKernelRow(KernelType kernel_type, const double* points, size_t count, size_t features,
                      const double* point, double* out) {
  HWY_DYNAMIC_DISPATCH(ComputeKernelRowImpl)(kernel_type, points, count, features, point, out);
}

void AddDotProducts(const double* weights, size_t count, size_t columns, const double* row,
                    double* out) {
  HWY_DYNAMIC_DISPATCH(AddDotProductsImpl)(weights, count, columns, row, out);
}

}  // namespace klplan
#endif
