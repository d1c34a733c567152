#include "core/preprocessing/upload_validation.h"

#include <algorithm>

#include "core/data/table.h"
#include "core/preprocessing/action_limits.h"
#include "core/preprocessing/repeated_readings.h"
#include "core/preprocessing/units.h"
#include "core/preprocessing/wrap_detection.h"

namespace klplan {

absl::StatusOr<v1::TableReport> PrepareTable(const v1::ModelSpec& spec, const Spaces& spaces,
                                             v1::Table& table) {
  KLPLAN_TRY(const TableColumns columns, TableColumns::Create(spaces, table));
  KLPLAN_CHECK(CheckUnits(spec, spaces, columns, GetHeaderUnits(spec)));
  KLPLAN_CHECK(CheckActionLimits(spaces, columns));
  TransitionSink counter;
  KLPLAN_TRY(v1::TableReport report, ReadTable(spaces, table, spaces.delay, counter));
  KLPLAN_CHECK(CheckWrapPeriods(spaces.state, columns));

  std::vector<std::string> notes;
  for (int i = 0; i < spaces.state.size(); ++i) {
    KLPLAN_TRY(const std::vector<int> rows, FindRepeatedReadings(spaces, columns, i));
    if (rows.empty()) continue;
    const std::string& name = spaces.state.axes[i].name;
    std::ranges::find(*table.mutable_columns(), name, &v1::Column::name)
        ->mutable_empty_rows()
        ->Add(rows.begin(), rows.end());
    notes.push_back(fmt::format("{} repeated readings of {} were left out", rows.size(), name));
  }
  if (notes.empty()) return report;
  KLPLAN_TRY(report, ReadTable(spaces, table, spaces.delay, counter));
  for (const std::string& note : notes) report.add_notes(note);
  return report;
}

}  // namespace klplan
