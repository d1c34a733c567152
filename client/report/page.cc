#include "client/report/page.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "client/report/rollout.h"
#include "client/report/slices.h"
#include "core/policy/action_limits.h"
#include "core/policy/file.h"

namespace klplan {
namespace {

template <typename Range, typename Formatter>
std::string FormatJsonList(const Range& items, const Formatter& format_item) {
  std::string json = "[";
  for (const auto& item : items) json.append(json.size() > 1 ? "," : "").append(format_item(item));
  return json + "]";
}

template <typename Range>
std::string FormatJsonNumbers(const Range& numbers, int digits = 5) {
  return FormatJsonList(numbers, [&](double number) {
    return std::isfinite(number) ? fmt::format("{:.{}g}", number, digits) : "null";
  });
}

std::string FormatRolloutJson(const std::vector<PlottedStep>& steps) {
  return FormatJsonList(steps, [](const PlottedStep& step) {
    return fmt::format(R"({{"time":{:.6g},"state":{},"action":{},"status":{}}})", step.time,
                       FormatJsonNumbers(step.state), FormatJsonNumbers(step.control_output.action),
                       static_cast<int>(step.control_output.action_status));
  });
}

std::string FormatSlicesJson(const PlaneSlices& plane_slices) {
  const auto format_slice = [](const PlaneSlice& slice) {
    return fmt::format(R"({{"x":{},"y":{},"held":{},"costs":{},"statuses":"{}","drifts":{}}})",
                       slice.x, slice.y, FormatJsonNumbers(slice.fixed_state),
                       FormatJsonNumbers(slice.costs_to_go), slice.statuses,
                       FormatJsonNumbers(slice.drifts, 3));
  };
  return fmt::format(R"({{"points":{},"arrows":{},"levels":{},"slices":{}}})",
                     plane_slices.point_count, plane_slices.arrow_count,
                     FormatJsonList(plane_slices.levels,
                                    [](const auto& levels) { return FormatJsonNumbers(levels); }),
                     FormatJsonList(plane_slices.slices, format_slice));
}

// Each transition's state, and its rate of change as logged and as predicted.
absl::StatusOr<std::string> FormatTransitionsJson(const v1::Table& table, Controller& controller) {
  if (table.columns().empty()) return "[]";
  const Spaces& spaces = controller.spaces();
  const int state_count = spaces.state.size();
  const int action_count = spaces.action.size();
  if (table.columns_size() != 2 * state_count + action_count)
    return MakeFailedPreconditionError("The model was replaced meanwhile. Try again.");
  Matrix rows(table.columns(0).values_size(), table.columns_size());
  for (int i = 0; i < rows.cols(); ++i) rows.col(i) = AsVector(table.columns(i).values());
  return FormatJsonList(rows.rowwise(), [&](const auto& row) {
    const BoundedVector state = row.head(state_count);
    const BoundedVector logged =
        spaces.state.ComputeDifference(state, row.tail(state_count)) / spaces.dt;
    const BoundedVector predicted = controller.step_evaluator().predictor().PredictIncrement(
                                        state, row.segment(state_count, action_count)) /
                                    spaces.dt;
    return fmt::format(R"({{"state":{},"logged":{},"predicted":{}}})", FormatJsonNumbers(state),
                       FormatJsonNumbers(logged), FormatJsonNumbers(predicted));
  });
}

absl::StatusOr<BoundedVector> GetInitialState(ConstDoubleSpan requested_state,
                                              const v1::TaskSpec& task, Controller& controller) {
  if (requested_state.empty() && task.starts().empty()) return SelectInitialState(controller);
  return controller.spaces().state.Read(requested_state.empty() ? task.starts(0).state()
                                                                : requested_state);
}

}  // namespace

absl::StatusOr<std::string> MakeReportPage(const ReportInput& input) {
  KLPLAN_TRY(const stored::v1::PolicyFile file, DecodePolicyFile(input.policy_file));
  KLPLAN_TRY(const Policy policy, ReadPolicyFromFile(file));
  Controller controller(policy);
  const Spaces& spaces = controller.spaces();
  KLPLAN_TRY(const BoundedVector start,
             GetInitialState(input.start, file.policy().task(), controller));
  const std::vector<PlottedStep> rollout =
      SimulatePlottedRollout(policy, start, input.rollout_seconds);
  BoundedVector final_state = rollout.back().state;
  spaces.state.WrapAndClamp(final_state);
  final_state = (final_state.array().abs() < 0.005 * spaces.state.GetWidths().array())
                    .select(0, final_state);  // Rounds to zero.
  KLPLAN_TRY(const std::string transitions,
             FormatTransitionsJson(input.sample.table(), controller));
  const std::string json = fmt::format(
      R"({{"id":"{}","info":{},"ranges":{},"anchor":{},"rollout":{},"planes":{},"uploaded":{},"transitions":{}}})",
      absl::CEscape(file.model_id()), input.info_json,
      FormatJsonList(spaces.state.axes,
                     [](const StateAxis& axis) {
                       return FormatJsonNumbers(std::array{axis.min, axis.max}, 9);
                     }),
      FormatJsonNumbers(final_state), FormatRolloutJson(rollout),
      FormatSlicesJson(SlicePolicy(policy, spaces, final_state)), input.sample.transitions(),
      transitions);
  // Escaping "<" prevents user text from closing the enclosing script element.
  constexpr std::string_view kMarker = "KLPLAN_REPORT_DATA";
  std::string page(GetReportTemplate());
  return page.replace(page.find(kMarker), kMarker.size(),
                      absl::StrReplaceAll(json, {{"<", "\\u003c"}}));
}

}  // namespace klplan
