#include "core/expression/enclosure.h"

#include <limits>

#include "core/expression/operations.h"

namespace klplan::bytecode {
namespace {

using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Enclosure kAnyValue = {-kInfinity, kInfinity, true};

bool IsUnbounded(const Enclosure& x) { return std::isinf(x.min) || std::isinf(x.max); }
bool MayBeTrue(const Enclosure& x) { return x.may_be_nan || x.min != 0 || x.max != 0; }
bool MayBeFalse(const Enclosure& x) { return x.Contains(0); }

Enclosure EncloseCondition(bool may_be_true, bool may_be_false) {
  return {may_be_false ? 0.0 : 1.0, may_be_true ? 1.0 : 0.0, false};
}

Enclosure EncloseUnion(const Enclosure& a, const Enclosure& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max), a.may_be_nan || b.may_be_nan};
}

Enclosure EncloseAbs(const Enclosure& x) {
  return {std::max({x.min_magnitude, x.min, -x.max}), std::max(-x.min, x.max), x.may_be_nan};
}

// For a unary function that is monotonic on [domain_min, domain_max], and NaN outside it.
template <Opcode kOpcode>
Enclosure EncloseMonotonic(const Enclosure& x, double domain_min = -kInfinity,
                           double domain_max = kInfinity) {
  const auto evaluate = [&](double end) {
    const double clamped = std::clamp(end, domain_min, domain_max);
    return ComputeValue(kOpcode, clamped, clamped, clamped);
  };
  const double first = evaluate(x.min);
  const double last = evaluate(x.max);
  return {std::min(first, last), std::max(first, last),
          x.may_be_nan || x.min < domain_min || x.max > domain_max};
}

// For a binary function that is monotonic in each operand while the other is fixed.
template <Opcode kOpcode>
Enclosure EncloseCorners(const Enclosure& a, const Enclosure& b) {
  Enclosure result = {kInfinity, -kInfinity, a.may_be_nan || b.may_be_nan};
  for (const double x : {a.min, a.max}) {
    for (const double y : {b.min, b.max}) {
      double value = ComputeValue(kOpcode, x, y, y);
      if (std::isnan(value)) {
        if (kOpcode != Opcode::kMultiply) return kAnyValue;
        value = 0;  // The limit of 0 * y for finite y.
      }
      result.min = std::min(result.min, value);
      result.max = std::max(result.max, value);
    }
  }
  return result;
}

Enclosure EncloseSum(const Enclosure& a, const Enclosure& b) {
  const double min = a.min + b.min;
  const double max = a.max + b.max;
  if (std::isnan(min) || std::isnan(max)) return kAnyValue;
  return {min, max,
          a.may_be_nan || b.may_be_nan || std::isnan(a.min + b.max) || std::isnan(a.max + b.min)};
}

Enclosure EncloseProduct(const Enclosure& a, const Enclosure& b) {
  // The common case, a positive weight on the left, needs two products and yields no NaN.
  if (a.min == a.max && a.min > 0 && a.min < kInfinity) {
    return {a.min * b.min, a.min * b.max, a.may_be_nan || b.may_be_nan, a.min * b.min_magnitude};
  }
  Enclosure result = EncloseCorners<Opcode::kMultiply>(a, b);
  result.may_be_nan |= (a.Contains(0) && IsUnbounded(b)) || (b.Contains(0) && IsUnbounded(a));
  if (a.min_magnitude > 0 || b.min_magnitude > 0) {
    result.min_magnitude = std::max(0.0, EncloseAbs(a).min * EncloseAbs(b).min);
  }
  return result;
}

Enclosure EncloseQuotient(const Enclosure& a, const Enclosure& b) {
  if (b.Contains(0)) return kAnyValue;
  Enclosure result = EncloseCorners<Opcode::kDivide>(a, b);
  if (a.min_magnitude > 0) {
    result.min_magnitude = std::max(0.0, a.min_magnitude / EncloseAbs(b).max);
  }
  return result;
}

Enclosure EnclosePower(const Enclosure& base, const Enclosure& exponent) {
  const bool is_constant = exponent.min == exponent.max && std::isfinite(exponent.min);
  const bool is_integer = is_constant && std::floor(exponent.min) == exponent.min;
  if (is_integer && std::fmod(exponent.min, 2) == 0) {
    return EncloseCorners<Opcode::kPower>(EncloseAbs(base), exponent);
  }
  const bool may_have_odd_pole =
      base.Contains(0) && exponent.min < 0 && (is_integer || !is_constant);
  if (may_have_odd_pole) return kAnyValue;
  if (is_integer || base.min >= 0) return EncloseCorners<Opcode::kPower>(base, exponent);
  if (!is_constant || std::isinf(base.min)) return kAnyValue;
  return EncloseCorners<Opcode::kPower>({0, std::max(0.0, base.max), true}, exponent);
}

// Whether `x` contains phase + k * period for an integer k. Rounding errs towards true.
bool ContainsPhase(const Enclosure& x, double phase, double period) {
  const double margin =
      4 * std::numeric_limits<double>::epsilon() * std::max({-x.min, x.max, period});
  return IsUnbounded(x) || std::ceil((x.min - margin - phase) / period) <=
                               std::floor((x.max + margin - phase) / period);
}

template <Opcode kOpcode>
Enclosure EncloseSinusoid(const Enclosure& x, double peak_phase) {
  if (IsUnbounded(x)) return {-1, 1, true};
  Enclosure result = EncloseMonotonic<kOpcode>(x);
  if (ContainsPhase(x, peak_phase, 2 * pi)) result.max = 1;
  if (ContainsPhase(x, peak_phase + pi, 2 * pi)) result.min = -1;
  return result;
}

Enclosure EncloseWrap(const Enclosure& x) {
  const double first = WrapInto(x.min, -pi, 2 * pi);
  const double last = WrapInto(x.max, -pi, 2 * pi);
  const double width = x.max - x.min;
  // WrapInto maps NaN and infinities to -pi.
  if (x.may_be_nan || !(width < 2 * pi)) return {-pi, pi, false};
  // Across the discontinuity, last - first is width - 2 pi.
  if (first <= last && last - first > width - pi) return {first, last, false};
  return {-pi, pi, false, first > last ? std::max(0.0, std::min(first, -last)) : 0};
}

// std::min and std::max return `a` if either operand is NaN.
Enclosure EncloseExtremum(double min, double max, const Enclosure& a, const Enclosure& b) {
  const Enclosure result = {min, max, a.may_be_nan};
  return b.may_be_nan ? EncloseUnion(result, a) : result;
}

}  // namespace

Enclosure ComputeEnclosure(Opcode opcode, const Enclosure& a, const Enclosure& b,
                           const Enclosure& c) {
  using enum Opcode;
  const bool may_be_nan = a.may_be_nan || b.may_be_nan;
  // clang-format off
  switch (opcode) {
    case kNegate: return {-a.max, -a.min, a.may_be_nan, a.min_magnitude};
    case kSquare: return EncloseMonotonic<kSquare>(EncloseAbs(a));
    case kCube: return EncloseMonotonic<kCube>(a);
    case kAbs: return EncloseAbs(a);
    case kSign: {
      const Enclosure result = EncloseMonotonic<kSign>({a.min, a.max, false});
      return a.may_be_nan ? EncloseUnion(result, {0, 0, false}) : result;
    }
    case kSqrt: return EncloseMonotonic<kSqrt>(a, 0);
    case kExp: return EncloseMonotonic<kExp>(a);
    case kLog: return EncloseMonotonic<kLog>(a, 0);
    case kLog2: return EncloseMonotonic<kLog2>(a, 0);
    case kLog10: return EncloseMonotonic<kLog10>(a, 0);
    case kFloor: return EncloseMonotonic<kFloor>(a);
    case kCeil: return EncloseMonotonic<kCeil>(a);
    case kWrap: return EncloseWrap(a);
    case kSin: return EncloseSinusoid<kSin>(a, pi / 2);
    case kCos: return EncloseSinusoid<kCos>(a, 0);
    case kTan: return ContainsPhase(a, pi / 2, pi) ? kAnyValue : EncloseMonotonic<kTan>(a);
    case kAsin: return EncloseMonotonic<kAsin>(a, -1, 1);
    case kAcos: return EncloseMonotonic<kAcos>(a, -1, 1);
    case kAtan: return EncloseMonotonic<kAtan>(a);
    case kSinh: return EncloseMonotonic<kSinh>(a);
    case kCosh: return EncloseMonotonic<kCosh>(EncloseAbs(a));
    case kTanh: return EncloseMonotonic<kTanh>(a);
    case kAsinh: return EncloseMonotonic<kAsinh>(a);
    case kAcosh: return EncloseMonotonic<kAcosh>(a, 1);
    case kAtanh: return EncloseMonotonic<kAtanh>(a, -1, 1);
    case kAdd: return EncloseSum(a, b);
    case kSubtract: return EncloseSum(a, {-b.max, -b.min, b.may_be_nan});
    case kMultiply: return EncloseProduct(a, b);
    case kDivide: return EncloseQuotient(a, b);
    case kPower: {
      const Enclosure result = EnclosePower(a, b);
      // pow(NaN, 0) = pow(1, NaN) = 1.
      return may_be_nan ? EncloseUnion(result, {1, 1, true}) : result;
    }
    case kAtan2:
      if (a.Contains(0) && b.min <= 0) return {-pi, pi, may_be_nan};  // The branch cut.
      return EncloseCorners<kAtan2>(a, b);
    case kHypot: {
      const Enclosure x = EncloseAbs(a);
      const Enclosure y = EncloseAbs(b);
      return {std::hypot(x.min, y.min), std::hypot(x.max, y.max), may_be_nan};
    }
    case kMin: return EncloseExtremum(std::min(a.min, b.min), std::min(a.max, b.max), a, b);
    case kMax: return EncloseExtremum(std::max(a.min, b.min), std::max(a.max, b.max), a, b);
    case kSoftMin:
      return {ComputeValue(kSoftMin, a.min, b.min, 0), ComputeValue(kSoftMin, a.max, b.max, 0),
              may_be_nan};
    case kLess: return EncloseCondition(a.min < b.max, may_be_nan || a.max >= b.min);
    case kLessEqual: return EncloseCondition(a.min <= b.max, may_be_nan || a.max > b.min);
    case kEqual:
    case kNotEqual: {
      const bool may_equal = a.min <= b.max && b.min <= a.max;
      const bool may_differ = may_be_nan || a.min != b.max || a.max != b.min;
      return opcode == kEqual ? EncloseCondition(may_equal, may_differ)
                              : EncloseCondition(may_differ, may_equal);
    }
    case kAnd: return EncloseCondition(MayBeTrue(a) && MayBeTrue(b), MayBeFalse(a) || MayBeFalse(b));
    case kOr: return EncloseCondition(MayBeTrue(a) || MayBeTrue(b), MayBeFalse(a) && MayBeFalse(b));
    case kSelect:
      if (!MayBeFalse(a)) return b;
      return MayBeTrue(a) ? EncloseUnion(b, c) : c;
  }
  // clang-format on
  std::unreachable();
}

}  // namespace klplan::bytecode
