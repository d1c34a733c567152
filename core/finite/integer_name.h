// Integer names, which are transmitted as numbers.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

namespace klplan {

inline constexpr size_t kMaxNameBytes = 200;  // In bytes.
inline constexpr int64_t kMaxIntegerName = 999'999'999'999'999;

// Parses a canonical decimal integer. Returns nullopt for other text, including "007" and "+7".
inline std::optional<int64_t> ParseInteger(std::string_view name) {
  int64_t number = 0;

  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  const bool has_leading_zero = name != "0" && name[name[0] == '-' ? 1 : 0] == '0';
  if (has_leading_zero || number > kMaxIntegerName || number < -kMaxIntegerName)
    return std::nullopt;
  return number;
}

inline std::optional<int64_t> ParseInteger(double number) {
  if (!(std::abs(number) <= kMaxIntegerName) || number != std::trunc(number)) return std::nullopt;
  return static_cast<int64_t>(number);
}

}  // namespace klplan
