// The server's log: a line of key=value pairs for each event, on standard error.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include <fmt/format.h>

namespace klplan {

enum class Severity : uint8_t { kInfo, kWarning, kError };

struct LogField {
  // Strings are quoted and escaped, to prevent injection of fields or lines.
  template <typename Value>
  LogField(std::string_view key, const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      text = fmt::format(" {}={}", key, value);
    } else {
      text = fmt::format(" {}={:?}", key, std::string_view(value));
    }
  }

  std::string text;
};

// As in Log(Severity::kInfo, "solve_ended", {{"model", id}, {"solve", 7}}). Thread-safe.
void Log(Severity severity, std::string_view event, std::initializer_list<LogField> fields = {});

}  // namespace klplan
