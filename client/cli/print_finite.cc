#include "client/cli/print_finite.h"

#include <cmath>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "client/files/text.h"

namespace klplan::cli {
namespace {

// Names have no control characters.
std::string FormatJsonName(const std::string& name) {
  return '"' + absl::StrReplaceAll(name, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

std::string FormatJsonNames(const google::protobuf::RepeatedPtrField<std::string>& names) {
  return absl::StrJoin(
      names, ",", [](std::string* out, const std::string& name) { *out += FormatJsonName(name); });
}

}  // namespace

std::string FormatCsvCell(const std::string& name) {
  const bool is_formula = name.find_first_of("=+-@") == 0 && !ParseNumber(name);
  const std::string text = is_formula ? "'" + name : name;
  const bool is_unquoted = name.find_first_of(",;\"#") == std::string::npos &&
                           !name.starts_with(' ') && !name.ends_with(' ');
  return is_unquoted ? text : '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

std::string FormatFiniteAnswerText(const v1::Answer& answer) {
  constexpr int kMaxPrintedSuccessorCount = 6;
  const v1::FiniteAnswer& finite_answer = answer.finite();
  std::string text =
      fmt::format("{}  # cost-to-go {:.10g}, version {}, {}",
                  finite_answer.action().empty() ? "-" : finite_answer.action(),
                  answer.cost_to_go(), answer.policy_version(), GetStatusName(answer.status()));
  if (!finite_answer.path().empty())
    return fmt::format("{}; path {}", text, fmt::join(finite_answer.path(), " "));
  if (finite_answer.next_states_size() == 1 &&
      finite_answer.next_states(0) == finite_answer.action())
    return text;
  for (int i = 0; i < std::min(finite_answer.next_states_size(), kMaxPrintedSuccessorCount); ++i) {
    text += fmt::format("{} {} ({:.4g})", i == 0 ? "; next" : ",", finite_answer.next_states(i),
                        finite_answer.probabilities(i));
  }
  return finite_answer.next_states_size() > kMaxPrintedSuccessorCount ? text + ", ..." : text;
}

std::string FormatFiniteAnswerJson(const v1::Answer& answer) {
  const v1::FiniteAnswer& finite_answer = answer.finite();
  const bool is_numeric_or_empty = finite_answer.action().empty() || !answer.action().empty();
  return fmt::format(
      "{{\"action\":[{}],\"cost_to_go\":{},\"policy_version\":{},\"status\":\"{}\","
      "\"next_states\":[{}],\"probabilities\":[{}]{}}}",
      is_numeric_or_empty ? finite_answer.action() : FormatJsonName(finite_answer.action()),
      std::isfinite(answer.cost_to_go()) ? fmt::format("{}", answer.cost_to_go()) : "null",
      answer.policy_version(), GetStatusName(answer.status()),
      FormatJsonNames(finite_answer.next_states()), fmt::join(finite_answer.probabilities(), ","),
      finite_answer.path().empty()
          ? ""
          : fmt::format(",\"path\":[{}]", FormatJsonNames(finite_answer.path())));
}

std::string DescribeFinite(const v1::SolveReport& report) {
  const v1::FiniteReport& finite = report.finite();
  std::string text = fmt::format("Plan: {} states, residual {:.1e}, in {:.3f} s.\n",
                                 finite.states(), report.residual(), report.seconds());
  if (report.has_average_cost()) {
    text += fmt::format("  Average cost {:.10g} a step.\n", report.average_cost());
  }
  if (const auto& paths = finite.shortest_path(); finite.has_shortest_path()) {
    text += fmt::format("  Distances up to {:.10g}, certified shortest, at rho {:.3g}.\n",
                        paths.greatest_distance(), paths.rho());
  }
  if (const auto& embedding = finite.embedding(); finite.has_embedding()) {
    text += fmt::format(
        "  Embedded at cost scale {:g}, with equations off by up to {:.2g}.\n  Beside the exact "
        "solution: R^2 {:.4f}, and a policy that costs {:.2f}% more.\n",
        embedding.cost_scale(), embedding.equation_error(), embedding.r_squared(),
        100 * embedding.excess_cost());
  }
  if (finite.has_z_learning()) {
    text += fmt::format("  Learned from {} transitions.\n", finite.z_learning().samples());
  }
  if (const auto& green = finite.green(); finite.has_green()) {
    text += fmt::format(
        "  {} singular vectors miss {:.2g}% of the terminal desirability. By them, no cost-to-go "
        "is "
        "off by more than {:.2g}.\n",
        green.singular_values_size(), 100 * green.terminal_error(), green.error_bound());
  }
  return text;
}

}  // namespace klplan::cli
