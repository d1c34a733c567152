// The query and response types shared by ControlLoop and LocalPolicy.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

namespace klplan::robot {

// A view of a std::vector, a std::array, a braced list, or {vector.data(), size} of Eigen's.
using Values = absl::Span<const double>;

// One value per action of the model. Does not allocate.
using Action = absl::InlinedVector<double, 4>;

// The status of an answer. The first six values match klplan.v1.AnswerStatus.
enum class Status : uint8_t {
  kFine = 1,
  kOutsideData,   // The state and action are out of distribution.
  kOutsideRange,  // The state is outside the solved ranges.
  kForbidden,
  kTerminal,
  kPastHorizon,
  kBadQuery,  // A wrong size, a non-finite value, or no time under a finite horizon.
  kNoAnswer,  // No response arrived before the deadline.
};

// "fine", "outside_data" and so on.
const char* Name(Status status);

struct Answer {
  Action action;
  Status status = Status::kNoAnswer;
  double cost_to_go = 0;
  uint32_t policy_version = 0;
};

// The state names, action names and control period that the caller assumes.
struct Signature {
  std::vector<std::string> states;
  std::vector<std::string> actions;
  double dt = 0;  // Seconds.
};

// The metadata of one policy version.
struct Description {
  // Returns FAILED_PRECONDITION if the names, their order or dt differ from `expected`.
  absl::Status Check(const Signature& expected) const;
  // Returns whether the query's sizes and values are valid. Does not allocate.
  bool Accepts(Values state, Values recent_actions, std::optional<double> time) const;

  std::string model_id;
  std::string task;
  uint32_t policy_version = 0;
  Signature signature;
  Action safe_action;
  int pending_actions = 0;  // The number of recent actions in a query, due to the delay.
  bool needs_time = false;  // Whether the task has a finite horizon.
};

}  // namespace klplan::robot
