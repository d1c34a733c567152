// The HTML page of `klplan report`. page.js renders the data that is collected here.
#pragma once

#include <string>

#include "core/base/algebra.h"
#include "core/base/status.h"
#include "klplan/v1/report_service.pb.h"

namespace klplan {

inline constexpr int kPlottedTransitionCount = 3000;

struct ReportInput {
  const std::string& policy_file;
  const std::string& info_json;  // Of the version's PolicyInfo.
  double rollout_seconds;
  const v1::SampleTransitionsResponse& sample;  // May be empty.
  ConstDoubleSpan start;                        // If empty, it is selected automatically.
};

absl::StatusOr<std::string> MakeReportPage(const ReportInput& input);

// Returns page.html with its scripts, embedded at build time.
std::string_view GetReportTemplate();

}  // namespace klplan
