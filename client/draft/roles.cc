#include "client/draft/roles.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include "client/files/text.h"
#include "core/base/algebra.h"
#include "core/base/unicode.h"

namespace klplan {
namespace {

using LogColumns = std::vector<LogColumn>;

bool IsTimeColumn(const LogColumn& column) {
  const std::string lower = absl::AsciiStrToLower(column.header);
  return column.has_timestamps ||
         column.HeaderContainsAny({"time", "timestamp", "stamp", "elapsed", "millis", "micros"}) ||
         lower == "t" || lower == "ms" || lower == "sec" || lower == "secs" || lower == "seconds" ||
         (column.HeaderContainsAny({"t"}) && column.HeaderContainsAny({"s", "ms", "us", "ns"}));
}

// Whether `column` holds metadata, a reference or a derived signal, not a state or an action.
bool IsMetadataColumn(const LogColumn& column) {
  return column.header.empty() || IsTimeColumn(column) ||
         column.HeaderContainsAny(
             {"next", "episode",   "date",   "seq",  "id",       "index",       "idx",
              "step", "unnamed",   "reward", "cost", "done",     "des",         "desired",
              "ref",  "reference", "target", "goal", "setpoint", "error",       "err",
              "filt", "filtered",  "fric",   "acc",  "accel",    "acceleration"});
}

bool IsCommandColumn(const LogColumn& column) {
  return column.HeaderContainsAny(
      {"u", "cmd", "command", "commanded", "action", "act", "con", "ctrl", "control", "input"});
}

bool IsEffortColumn(const LogColumn& column) {
  return column.HeaderContainsAny({"torque", "tau", "force", "effort", "thrust", "throttle",
                                   "steer", "steering", "pwm", "duty", "voltage", "volts",
                                   "current"});
}

template <typename Predicate>
LogColumns FilterColumns(const LogColumns& columns, const Predicate& predicate) {
  LogColumns selected;
  std::ranges::copy_if(columns, std::back_inserter(selected), predicate);
  return selected;
}

bool ContainsColumn(const LogColumns& columns, const LogColumn& column) {
  return std::ranges::count(columns, column.header, &LogColumn::header) > 0;
}

std::string FormatHeaders(const LogColumns& columns) {
  std::vector<std::string> headers;
  for (const LogColumn& column : columns) {
    if (headers.size() < 40) headers.push_back(QuoteText(column.header));
  }
  return fmt::format("{}", fmt::join(headers, ", "));
}

absl::StatusOr<LogColumns> FindColumnsByHeader(const LogColumns& columns,
                                               const std::vector<std::string>& headers) {
  LogColumns matches;
  for (const std::string& header : headers) {
    const auto found = std::ranges::find_if(columns, [&](const LogColumn& column) {
      return absl::EqualsIgnoreCase(NormalizeUnicode(column.header), NormalizeUnicode(header));
    });
    if (found == columns.end())
      return MakeInvalidArgumentError("has no column {}. Its columns are {}.", QuoteText(header),
                                      FormatHeaders(columns));
    matches.push_back(*found);
  }
  return matches;
}

absl::Status CheckColumnCount(const LogColumns& selected, const char* role, int max_count,
                              const LogColumns& candidates) {
  if (!selected.empty() && std::ssize(selected) <= max_count) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "does not show which columns are the {0}. Name 1 to {1} with --{0}. The columns that vary "
      "are {2}.",
      role, max_count, FormatHeaders(candidates));
}

}  // namespace

absl::StatusOr<ColumnRoles> ColumnRoles::InferRoles(const LogColumns& columns,
                                                    const DraftHints& hints) {
  ColumnRoles roles;
  KLPLAN_TRY(roles.states, FindColumnsByHeader(columns, hints.states));
  KLPLAN_TRY(roles.actions, FindColumnsByHeader(columns, hints.actions));
  const LogColumns varying = FilterColumns(columns, std::mem_fn(&LogColumn::is_varying));
  const LogColumns unassigned = FilterColumns(varying, [&](const LogColumn& column) {
    return !ContainsColumn(roles.states, column) && !ContainsColumn(roles.actions, column);
  });
  if (const LogColumns times = FilterColumns(unassigned, IsTimeColumn); !times.empty())
    roles.time = times.front();
  LogColumns candidates = FilterColumns(unassigned, std::not_fn(IsMetadataColumn));
  const auto clock = std::ranges::find_if(candidates, [](const LogColumn& column) {
    return column.is_clock && !IsCommandColumn(column) && !IsEffortColumn(column);
  });
  if (!roles.time && clock != candidates.end()) {
    roles.time = *clock;
    roles.time_is_uncertain = true;
    candidates.erase(clock);
  }
  // Prefers commanded actions to measured efforts.
  if (roles.actions.empty()) roles.actions = FilterColumns(candidates, IsCommandColumn);
  if (roles.actions.empty()) roles.actions = FilterColumns(candidates, IsEffortColumn);
  if (roles.states.empty()) {
    roles.states = FilterColumns(candidates, [](const LogColumn& column) {
      return !IsCommandColumn(column) && !IsEffortColumn(column);
    });
  }
  KLPLAN_CHECK(CheckColumnCount(roles.actions, "action", kMaxActions, varying));
  KLPLAN_CHECK(CheckColumnCount(roles.states, "state", kMaxStates, varying));
  for (const LogColumn& column : varying) {
    if (!ContainsColumn(roles.states, column) && !ContainsColumn(roles.actions, column) &&
        !IsTimeColumn(column) && !column.header.empty() &&
        (!roles.time || roles.time->header != column.header) &&
        !column.HeaderContainsAny({"next", "episode"})) {
      roles.ignored_headers.push_back(column.header);
    }
  }
  return roles;
}

}  // namespace klplan
