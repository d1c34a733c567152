// Shorthand for making and passing on absl::Status.
#pragma once

#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

namespace klplan {

template <typename... Args>
absl::Status MakeError(absl::StatusCode code, fmt::format_string<Args...> text, Args&&... args) {
  return {code, fmt::format(text, std::forward<Args>(args)...)};
}

// For a request that is invalid regardless of the model's state.
template <typename... Args>
absl::Status MakeInvalidArgumentError(fmt::format_string<Args...> text, Args&&... args) {
  return MakeError(absl::StatusCode::kInvalidArgument, text, std::forward<Args>(args)...);
}

// The request is well formed, but the data or the model's state cannot satisfy it.
template <typename... Args>
absl::Status MakeFailedPreconditionError(fmt::format_string<Args...> text, Args&&... args) {
  return MakeError(absl::StatusCode::kFailedPrecondition, text, std::forward<Args>(args)...);
}

inline std::string GetStatusMessage(const absl::Status& status) {
  return std::string(status.message());
}

// Prefixes the message of an error: "<context>: <message>".
inline absl::Status AnnotateStatus(const std::string& context, const absl::Status& status) {
  return status.ok() ? status
                     : MakeError(status.code(), "{}: {}", context, GetStatusMessage(status));
}

}  // namespace klplan

#define KLPLAN_JOIN_TOKENS(a, b) a##b
#define KLPLAN_JOIN(a, b) KLPLAN_JOIN_TOKENS(a, b)

#define KLPLAN_CHECK_AS(status, ...)                                      \
  do {                                                                    \
    if (absl::Status status = (__VA_ARGS__); !status.ok()) return status; \
  } while (false)

#define KLPLAN_TRY_AS(result, target, ...)             \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)

// Returns a status that is an error.
#define KLPLAN_CHECK(...) KLPLAN_CHECK_AS(KLPLAN_JOIN(klplan_status, __COUNTER__), __VA_ARGS__)

// Assigns the value of a StatusOr to `target`, which may be a declaration, or returns its error.
#define KLPLAN_TRY(target, ...) \
  KLPLAN_TRY_AS(KLPLAN_JOIN(klplan_result, __COUNTER__), target, __VA_ARGS__)
