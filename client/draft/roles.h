// Infers the time, state and action columns of a log from their headers and values.
#pragma once

#include <optional>

#include "client/draft/column_inference.h"

namespace klplan {

// User-specified settings, which override inference.
struct DraftHints {
  std::vector<std::string> states;  // Headers.
  std::vector<std::string> actions;
  std::optional<double> dt;
};

struct ColumnRoles {
  static absl::StatusOr<ColumnRoles> InferRoles(const std::vector<LogColumn>& columns,
                                                const DraftHints& hints);

  std::optional<LogColumn> time;
  bool time_is_uncertain = false;  // Whether only its values show it to be the time.
  std::vector<LogColumn> states;
  std::vector<LogColumn> actions;
  std::vector<std::string> ignored_headers;  // Headers.
};

}  // namespace klplan
