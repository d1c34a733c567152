// One transaction of the store. Only the store's own files include this.
#pragma once

#include <set>

#include "server/store/store.h"

namespace klplan {

inline constexpr const char* kQueueNotification = "queue";
inline constexpr const char* kGrantsNotification = "grants";
inline constexpr std::string_view kModelNotificationPrefix = "model ";  // The model ID follows.

struct Store::Change {
  // Unlike SQL sequences, counters roll back with the transaction and are included in backups.
  absl::StatusOr<int64_t> IncrementCounter(const std::string& counter);

  // Runs `operation`, which may fill `response`, unless `request_id` is a duplicate. A duplicate
  // returns the stored response.
  absl::Status RunIdempotently(const char* operation_name, const std::string& request_id,
                               google::protobuf::MessageLite* response,
                               const std::function<absl::Status()>& operation);

  // Empty if `task` has no served version.
  absl::StatusOr<v1::ServedVersion> GetServedVersion(const std::string& task);
  absl::Status SetServedVersion(const v1::ServedVersion& served_version);

  void AddModelNotification() {
    notifications.insert(std::string(kModelNotificationPrefix) + model_id);
  }

  Sql& sql;
  ModelKey model{};
  std::string model_id{};                        // Or a token's name. The scope of request IDs.
  std::set<ChangeNotification> notifications{};  // Sent on commit.
};

}  // namespace klplan
