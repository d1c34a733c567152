#include "client/cli/print.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include "client/cli/print_finite.h"
#include "core/data/role.h"

namespace klplan::cli {
namespace {

std::string DescribeRollouts(const v1::RolloutReport& rollouts, std::string_view plant) {
  std::string text = fmt::format("  {} rollouts of {:.3g} s on {}: mean cost {:.5g}",
                                 rollouts.count(), rollouts.seconds(), plant, rollouts.mean_cost());
  for (const auto& [fraction, description] :
       {std::pair{rollouts.success_share(), "succeeded"},
        {rollouts.terminal_share(), "ended"},
        {rollouts.forbidden_share(), "entered a forbidden region"},
        {rollouts.outside_range_share(), "left the ranges"},
        {rollouts.outside_data_share(), "left the data"}}) {
    if (fraction > 0) text += fmt::format(", {:.0f}% {}", 100 * fraction, description);
  }
  return text + ".\n";
}

std::string DescribeContinuous(const v1::SolveReport& report) {
  if (report.stages().empty())
    return fmt::format("Composed with no solve. Predicted cost {:.5g} from the starts.\n",
                       report.predicted_cost());
  std::string text =
      fmt::format("Plan: {}, residual {:.1e}, in {:.2f} s.\n", report.stages().rbegin()->name(),
                  report.residual(), report.seconds());
  if (report.resumed_transitions() > 0) text += "  Started from the served version.\n";
  text += report.has_average_cost()
              ? fmt::format("  Average cost {:.5g} a second.\n", report.average_cost())
              : fmt::format("  Predicted cost {:.5g} from the starts.\n", report.predicted_cost());
  if (!report.equilibrium().empty()) {
    text += fmt::format("  Settles at {:.4f}.\n", fmt::join(report.equilibrium(), " "));
  }
  text += DescribeRollouts(report.rollouts(), "the model");
  if (report.has_cross_validation_rollouts()) {
    text += DescribeRollouts(report.cross_validation_rollouts(), "the cross-validation models");
  }
  return text;
}

}  // namespace

std::string FormatWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  std::string text;
  for (const std::string& warning : warnings) text += fmt::format("Warning: {}\n", warning);
  return text;
}

std::string DescribeDefect(const v1::PolicyInfo& policy) {
  if (policy.defect().empty()) return "";
  return fmt::format("Warning: version {} has a defect. {}\n", policy.policy_version(),
                     policy.defect());
}

std::string ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
#if GOOGLE_PROTOBUF_VERSION < 5026000
  options.always_print_primitive_fields = true;
#else
  options.always_print_fields_with_no_presence = true;
#endif
  options.preserve_proto_field_names = true;
  std::string json;
  return google::protobuf::util::MessageToJsonString(message, &json, options).ok() ? json : "{}";
}

std::string MergeJson(const std::string& first, const std::string& second) {
  return first.substr(0, first.size() - 1) + "," + second.substr(1);
}

absl::Status PrintResult(const Arguments& arguments, const google::protobuf::Message& message,
                         const std::string& text) {
  fmt::print("{}", arguments.json ? ToJson(message) + "\n" : text);
  return absl::OkStatus();
}

std::string FormatColumns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:<{}}  ", row[i], widths[i]);
    text += row.back() + "\n";
  }
  return text;
}

std::string DescribeSolve(const v1::SolveReport& report) {
  std::string text = report.has_finite() ? DescribeFinite(report) : DescribeContinuous(report);
  if (const v1::InverseReport& inverse = report.inverse(); report.has_inverse()) {
    text += fmt::format(
        "  Inferred from {} expert transitions: log likelihood {:.4g} each, against the passive "
        "{:.4g}.\n",
        inverse.transitions(), inverse.log_likelihood(), inverse.passive_log_likelihood());
  }
  return text + FormatWarnings(report.warnings());
}

std::string DescribeUpload(const v1::Upload& upload) {
  std::string text =
      upload.upload_id() == 0
          ? "Nothing new was uploaded.\n"
          : fmt::format("Upload {}: {} transitions", upload.upload_id(), upload.transitions());
  if (upload.upload_id() != 0) {
    if (upload.role() != v1::UPLOAD_ROLE_DYNAMICS) text += " as " + GetRoleName(upload.role());
    text += upload.labels().empty()
                ? ".\n"
                : fmt::format(", labelled {}.\n", fmt::join(upload.labels(), ", "));
  }
  for (const v1::TableReport& table : upload.tables()) {
    text += fmt::format("  {}: {} of {} rows used, {} transitions", table.source(),
                        table.rows_used(), table.rows(), table.transitions());
    for (const std::string& note : table.notes()) text += "; " + note;
    text += "\n";
  }
  return text;
}

std::string GetStatusName(v1::AnswerStatus status) {
  return absl::AsciiStrToLower(v1::AnswerStatus_Name(status).substr(std::size("ANSWER_STATUS")));
}

}  // namespace klplan::cli
