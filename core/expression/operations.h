// The value and the partial derivatives of each opcode.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/wrap.h"
#include "core/expression/bytecode.h"

namespace klplan::bytecode {

// Always inlined, so that the interpreter's loop is one jump table. The operands are references so
// that each case loads only those that it uses.
[[gnu::always_inline]] inline double ComputeValue(Opcode opcode, const double& a, const double& b,
                                                  const double& c) {
  using enum Opcode;
  using std::numbers::pi;
  // clang-format off
  switch (opcode) {
    case kNegate: return -a;
    case kSquare: return a * a;
    case kCube: return a * a * a;
    case kAbs: return std::abs(a);
    case kSign: return (a > 0) - (a < 0);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kLog: return std::log(a);
    case kLog2: return std::log2(a);
    case kLog10: return std::log10(a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kWrap: return WrapInto(a, -pi, 2 * pi);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kAtan2: return std::atan2(a, b);
    case kHypot: return std::hypot(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kSoftMin: return std::min(a, b) - std::log(1 + (a == b ? 1 : std::exp(-std::abs(a - b))));
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kAnd: return a != 0 && b != 0;
    case kOr: return a != 0 || b != 0;
    case kSelect: return a != 0 ? b : c;
  }
  // clang-format on
  std::unreachable();
}

struct Partials {
  double a = 0;
  double b = 0;
  double c = 0;
};

// `value` is the result of the operation. At a kink this gives a subgradient; a jump is ignored.
inline Partials ComputePartials(Opcode opcode, double a, double b, double value) {
  using enum Opcode;
  // clang-format off
  switch (opcode) {
    case kNegate: return {-1};
    case kSquare: return {2 * a};
    case kCube: return {3 * a * a};
    case kAbs: return {ComputeValue(kSign, a, a, a)};
    case kSqrt: return {0.5 / value};
    case kExp: return {value};
    case kLog: return {1 / a};
    case kLog2: return {std::numbers::log2e / a};
    case kLog10: return {std::numbers::log10e / a};
    case kWrap: return {1};
    case kSin: return {std::cos(a)};
    case kCos: return {-std::sin(a)};
    case kTan: return {1 + value * value};
    case kAsin: return {1 / std::sqrt(1 - a * a)};
    case kAcos: return {-1 / std::sqrt(1 - a * a)};
    case kAtan: return {1 / (1 + a * a)};
    case kSinh: return {std::cosh(a)};
    case kCosh: return {std::sinh(a)};
    case kTanh: return {1 - value * value};
    case kAsinh: return {1 / std::hypot(a, 1)};
    case kAcosh: return {1 / std::sqrt(a * a - 1)};
    case kAtanh: return {1 / (1 - a * a)};
    case kAdd: return {1, 1};
    case kSubtract: return {1, -1};
    case kMultiply: return {b, a};
    case kDivide: return {1 / b, -value / b};
    case kPower: return {b == 0 ? 0 : b * std::pow(a, b - 1), a > 0 ? value * std::log(a) : 0};
    case kAtan2: {
      const double norm = std::hypot(a, b);
      return norm == 0 ? Partials{} : Partials{b / norm / norm, -a / norm / norm};
    }
    case kHypot: return value == 0 ? Partials{} : Partials{a / value, b / value};
    case kMin: return b < a ? Partials{0, 1} : Partials{1, 0};
    case kMax: return a < b ? Partials{0, 1} : Partials{1, 0};
    case kSoftMin: return {1 / (1 + std::exp(a - b)), 1 / (1 + std::exp(b - a))};
    case kSelect: return a != 0 ? Partials{0, 1, 0} : Partials{0, 0, 1};
    case kSign: case kFloor: case kCeil:
    case kLess: case kLessEqual: case kEqual: case kNotEqual: case kAnd: case kOr: return {};
  }
  // clang-format on
  std::unreachable();
}

}  // namespace klplan::bytecode
