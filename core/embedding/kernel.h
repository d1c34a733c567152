// The vector loops of the kernels, dispatched to the processor at run time.
// Matrices are column-major, and all numbers must be finite.
#pragma once

#include <cstddef>
#include <cstdint>

namespace klplan {

// Each kernel is a product over features of g(d), where d is their difference over sqrt(2) widths.
enum class KernelType : uint8_t {
  kGaussian,  // exp(-d^2).
  kMatern,    // (1 + a + a^2 / 3) exp(-a), with a = sqrt(10) |d|.
  kWavelet,   // cos(1.75 sqrt(2) d) exp(-d^2).
};

inline constexpr double kMaternRate = 3.1622776601683795;
inline constexpr double kWaveletFrequency = 2.4748737341529163;

// out[i] = k(points.row(i), point), for a matrix of `count` rows.
void ComputeKernelRow(KernelType kernel_type, const double* points, size_t count, size_t features,
                      const double* point, double* out);

// out[j] += weights.col(j) . row, for a matrix of `count` rows.
void AddDotProducts(const double* weights, size_t count, size_t columns, const double* row,
                    double* out);

}  // namespace klplan
