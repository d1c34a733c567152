// Output formatting for finite models.
#pragma once

#include "client/cli/print.h"

namespace klplan::cli {

// Formats `name` as one CSV cell, escaped against spreadsheet formula injection.
std::string FormatCsvCell(const std::string& name);

// One line.
std::string FormatFiniteAnswerText(const v1::Answer& answer);
std::string FormatFiniteAnswerJson(const v1::Answer& answer);

std::string DescribeFinite(const v1::SolveReport& report);

}  // namespace klplan::cli
