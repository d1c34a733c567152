#include "server/store/store.h"

#include "server/store/change.h"
#include "server/store/postgres.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"

namespace klplan {

absl::StatusOr<std::unique_ptr<Database>> OpenDatabase(const StoreLocation& location) {
  return location.uri.empty() ? OpenSqlite(location.data_dir) : OpenPostgres(location.uri);
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const StoreLocation& location) {
  KLPLAN_TRY(std::unique_ptr<Database> database, OpenDatabase(location));
  KLPLAN_CHECK(PrepareSchema(*database));
  return std::make_unique<Store>(std::move(database));
}

void Store::Listen(const std::stop_token& stop) {
  database_->Listen(
      stop, [this](const ChangeNotification& notification) { DeliverNotification(notification); });
}

void Store::DeliverNotification(const ChangeNotification& notification) const {
  const bool all = notification.empty();
  if (listener_.grants && (all || notification == kGrantsNotification)) listener_.grants();
  if (listener_.queue && (all || notification == kQueueNotification)) listener_.queue();
  if (listener_.model && (all || notification.starts_with(kModelNotificationPrefix))) {
    listener_.model(all ? notification : notification.substr(kModelNotificationPrefix.size()));
  }
}

absl::Status Store::RunWriteTransaction(const Edit& edit) {
  std::set<ChangeNotification> notifications;
  KLPLAN_CHECK(database_->RunTransaction([&](Sql& sql) -> absl::Status {
    Change change{sql};
    KLPLAN_CHECK(edit(change));
    notifications = std::move(change.notifications);
    for (const ChangeNotification& notification : notifications)
      KLPLAN_CHECK(database_->BroadcastNotification(sql, notification));
    return absl::OkStatus();
  }));
  for (const ChangeNotification& notification : notifications) DeliverNotification(notification);
  return absl::OkStatus();
}

absl::Status Store::RunModelTransaction(ModelKey model, const Edit& edit) {
  return RunWriteTransaction([&](Change& change) -> absl::Status {
    KLPLAN_CHECK(change.sql.Query(
        fmt::format("SELECT id FROM models WHERE key = $1{}", database_->dialect().lock_rows),
        {model.value}, [&](const SqlRow& row) {
          change.model = model;
          change.model_id = row.GetBytes(0);
          return absl::OkStatus();
        }));
    if (change.model_id.empty()) return absl::NotFoundError("The model was deleted meanwhile.");
    return edit(change);
  });
}

absl::Status Store::Query(const std::string& statement, const SqlValues& values,
                          const Sql::RowReader& reader) {
  return database_->RunWithConnection(
      [&](Sql& sql) { return sql.Query(statement, values, reader); });
}

absl::StatusOr<int64_t> Store::QueryInteger(const std::string& statement, const SqlValues& values) {
  int64_t value = 0;
  KLPLAN_CHECK(database_->RunWithConnection([&](Sql& sql) -> absl::Status {
    KLPLAN_TRY(value, sql.QueryInteger(statement, values));
    return absl::OkStatus();
  }));
  return value;
}

absl::Status MakeModelNotFoundError(const std::string& id) {
  return MakeError(
      absl::StatusCode::kNotFound,
      "There is no model \"{:.128}\". See `klplan list`, or make it with `klplan create`.", id);
}

absl::Status MakeVersionNotFoundError(uint32_t version) {
  return MakeError(absl::StatusCode::kNotFound,
                   "The model has no policy version {}. See `klplan policies ID`.", version);
}

}  // namespace klplan
