#pragma once

#include <optional>
#include <string_view>

#include "core/base/status.h"

namespace klplan {

// Parses numbers with a decimal point or comma, and requires one convention per file.
class NumberReader {
 public:
  absl::StatusOr<double> ReadNumber(std::string_view cell, int line);
  // Returns INVALID_ARGUMENT if the decimal marks are mixed, or could be thousands separators.
  absl::Status CheckDecimalMarks() const;
  // Merges the state of a reader of later lines.
  void Merge(const NumberReader& later_reader);

 private:
  std::optional<double> ReadWithComma(std::string_view cell, int line);

  int first_point_line_ = 0;
  int first_comma_line_ = 0;
  bool comma_is_decimal_ = false;
};

// Whether `cell` has more digits than letters, even if it does not parse.
bool LooksNumeric(std::string_view cell);

// The seconds in "2024-05-01 12:00:00.25", with or without a T and a zone, or in "12:00:00.25".
std::optional<double> ParseTimeStamp(std::string_view cell);

// A lenient reading, for recognising a column: a finite number with either decimal mark, a time
// stamp, or the time of day after a date in any format.
std::optional<double> ParseAnyNumber(std::string_view cell);

}  // namespace klplan
