// The vector and matrix types of the project.
#pragma once

#include <Eigen/Core>
#include <absl/types/span.h>

namespace klplan {

inline constexpr int kMaxStates = 16;
inline constexpr int kMaxActions = 4;
inline constexpr int kMaxActionCombinations = 256;

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;

// A state, an increment or an action. Stack-allocated, so that queries do not allocate.
using BoundedVector = Eigen::Matrix<double, Eigen::Dynamic, 1, Eigen::DontAlign, kMaxStates, 1>;

// A view of contiguous doubles, such as a std::vector or a protobuf repeated field.
using ConstDoubleSpan = absl::Span<const double>;

inline Eigen::Map<const Vector> AsVector(ConstDoubleSpan numbers) {
  return {numbers.data(), static_cast<Index>(numbers.size())};
}

}  // namespace klplan
