// Evaluates policies in open loop on the states of a log.
#pragma once

#include <optional>

#include "core/data/transitions.h"
#include "klplan/local_policy.h"
#include "klplan/v1/model.pb.h"

namespace klplan {

// A log resampled to dt, with its commands not shifted by the delay.
struct Recording {
  // The action columns are optional: the plant may have been moved manually.
  static absl::StatusOr<Recording> ReadLog(const std::string& path, v1::ModelSpec model);

  Spaces spaces;
  Transitions steps;
  std::vector<double> times;           // Log timestamps. Transitions are assumed to be dt apart.
  std::vector<bool> is_action_logged;  // Indexed by action.
};

// One version's answers, a column or an entry for each step.
struct Replay {
  // With a delay, the logged commands are the pending actions. A finite horizon restarts with each
  // episode.
  Replay(const Recording& recording, robot::LocalPolicy& policy);

  uint32_t version = 0;
  Matrix actions;
  std::vector<double> costs_to_go;
  std::vector<robot::Status> statuses;
};

struct ActionSummary {
  double min = 0;
  double max = 0;
  double rms = 0;
  double saturation_fraction = 0;  // Of the steps at the action's min or max.
  double max_action_change = 0;    // Between consecutive steps.
};

ActionSummary SummarizeAction(const Recording& recording, int action, const Vector& commands);

// Returns the logged commands, in the layout of `Replay::actions`.
Matrix GetLoggedActions(const Recording& recording);

}  // namespace klplan
