#pragma once

#include <string>

#include "core/base/status.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// Parses the model's columns of a CSV file, in the model's names and units. Errors include the line
// number.
absl::StatusOr<v1::Table> ParseCsv(std::string_view text, const v1::ModelSpec& model);
absl::StatusOr<v1::Table> ReadCsv(const std::string& path, const v1::ModelSpec& model);

// The bytes that ReadCsv parses.
absl::StatusOr<std::string> ReadCsvText(const std::string& path);

}  // namespace klplan
