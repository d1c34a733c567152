// Output formatting.
#pragma once

#include <string>
#include <vector>

#include <google/protobuf/message.h>

#include "client/cli/commands.h"

namespace klplan::cli {

// One line, with snake_case keys, and zero and false values included.
std::string ToJson(const google::protobuf::Message& message);
// Merges the keys of two JSON objects.
std::string MergeJson(const std::string& first, const std::string& second);

// Prints `message` with --json, and `text` otherwise.
absl::Status PrintResult(const Arguments& arguments, const google::protobuf::Message& message,
                         const std::string& text);

// Formats aligned columns. The first row is the header.
std::string FormatColumns(const std::vector<std::vector<std::string>>& rows);

std::string FormatWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings);

std::string DescribeFit(const v1::FitReport& report);  // In embedding.cc.
std::string DescribeSolve(const v1::SolveReport& report);
std::string DescribeUpload(const v1::Upload& upload);

// "fine", "outside_data" and so on.
std::string GetStatusName(v1::AnswerStatus status);

// A warning line, or nothing if the version has no defect.
std::string DescribeDefect(const v1::PolicyInfo& policy);

}  // namespace klplan::cli
