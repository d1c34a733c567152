#include "client/files/csv_numbers.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/time/time.h>

#include "client/files/text.h"

namespace klplan {

absl::StatusOr<double> NumberReader::ReadNumber(std::string_view cell, int line) {
  std::optional<double> number = ParseNumber(cell);
  if (number) {
    if (first_point_line_ == 0 && cell.contains('.')) first_point_line_ = line;
  } else {
    number = ReadWithComma(cell, line);
  }
  if (!number) return MakeInvalidArgumentError("{} is not a number.", QuoteText(cell));
  if (!std::isfinite(*number))
    return MakeInvalidArgumentError("{} is not a finite number.", QuoteText(cell));
  return *number;
}

void NumberReader::Merge(const NumberReader& later_reader) {
  if (first_point_line_ == 0) first_point_line_ = later_reader.first_point_line_;
  if (first_comma_line_ == 0) first_comma_line_ = later_reader.first_comma_line_;
  comma_is_decimal_ = comma_is_decimal_ || later_reader.comma_is_decimal_;
}

absl::Status NumberReader::CheckDecimalMarks() const {
  if (first_point_line_ > 0 && first_comma_line_ > 0) {
    return MakeInvalidArgumentError(
        "line {}: the numbers are ambiguous, since line {} has a decimal point, and line {} a "
        "comma. Save the file with one decimal mark and no thousands separators.",
        std::max(first_point_line_, first_comma_line_), first_point_line_, first_comma_line_);
  }
  if (first_comma_line_ == 0 || comma_is_decimal_) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "line {}: the commas in numbers could mark decimals or thousands. Save the file "
      "with decimal points and no thousands separators.",
      first_comma_line_);
}

std::optional<double> NumberReader::ReadWithComma(std::string_view cell, int line) {
  std::string normalized(cell);
  const size_t comma = normalized.find(',');
  if (comma == std::string::npos) return std::nullopt;
  normalized[comma] = '.';
  const std::optional<double> number = ParseNumber(normalized);
  if (!number) return std::nullopt;
  if (first_comma_line_ == 0) first_comma_line_ = line;
  const bool may_be_thousands_separator =
      cell.size() == comma + 4 && std::abs(*number) >= 1 && std::abs(*number) < 1000;
  comma_is_decimal_ = comma_is_decimal_ || !may_be_thousands_separator;
  return number;
}

bool LooksNumeric(std::string_view cell) {
  return std::ranges::count_if(cell, absl::ascii_isdigit) >
         std::ranges::count_if(cell, absl::ascii_isalpha);
}

std::optional<double> ParseTimeStamp(std::string_view cell) {
  if (!cell.contains(':')) return std::nullopt;
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  std::ranges::replace(text, 'T', ' ');
  for (const char* format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S%Ez", "%H:%M:%E*S"}) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr)) {
      return absl::ToDoubleSeconds(time - absl::UnixEpoch());
    }
  }
  return std::nullopt;
}

std::optional<double> ParseAnyNumber(std::string_view cell) {
  if (cell.contains(':')) {
    return ParseTimeStamp(cell).or_else(
        [&] { return ParseTimeStamp(cell.substr(cell.rfind(' ') + 1)); });
  }
  std::string normalized(cell);
  std::ranges::replace(normalized, ',', '.');
  const std::optional<double> number = ParseNumber(normalized);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace klplan
