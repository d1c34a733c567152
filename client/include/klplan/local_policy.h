// An exported policy, evaluated in this process. Link klplan::policy, which has no gRPC.
#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "klplan/answer.h"

namespace klplan::robot {

// Not thread-safe: give each thread a Clone.
class LocalPolicy {
 public:
  // Both return an error for a corrupt file, or one from a newer release.
  static absl::StatusOr<LocalPolicy> Load(const std::string& path);
  static absl::StatusOr<LocalPolicy> FromBytes(std::string_view bytes);

  LocalPolicy(LocalPolicy&& other) noexcept;
  LocalPolicy& operator=(LocalPolicy&& other) noexcept;
  ~LocalPolicy();

  // Shares the policy's tables.
  LocalPolicy Clone() const;

  const Description& description() const;

  // Returns the same answer as the server, for any status, and the safe action for an invalid
  // query. Does not allocate or lock.
  //
  // With a delay, `recent_actions` are the last `pending_actions` commands, oldest first. Under a
  // finite horizon, `time` is the seconds since its start.
  Answer Query(Values state, Values recent_actions = {}, std::optional<double> time = std::nullopt);

 private:
  struct Impl;
  explicit LocalPolicy(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace klplan::robot
