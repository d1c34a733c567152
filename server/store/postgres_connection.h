// One connection to PostgreSQL, with a timeout on every wait.
#pragma once

#include <chrono>
#include <memory>

#include "server/store/database.h"

struct pg_conn;

namespace klplan {

// Returns INVALID_ARGUMENT unless `uri` is a PostgreSQL URI. The message omits `uri`, which may
// contain a password.
absl::Status CheckPostgresUri(const std::string& uri);

absl::Status MakeDatabaseUnreachableError();

class PostgresConnection final : public Sql {
 public:
  // A statement fails after `timeout` without a response, or when `should_continue` is false.
  static absl::StatusOr<std::unique_ptr<PostgresConnection>> Open(
      const std::string& uri, std::chrono::seconds timeout, std::function<bool()> should_continue);

  absl::Status Query(const std::string& statement, const SqlValues& values,
                     const RowReader& reader) override;
  bool IsReusable() override;

  // Dispatches pending notifications, and those that arrive within one poll interval.
  absl::Status PollNotifications(const NotificationListener& listener);

 private:
  PostgresConnection(pg_conn* connection, std::chrono::seconds timeout,
                     std::function<bool()> should_continue);

  bool SendStatement(const std::string& statement, const SqlValues& values);
  // Waits for the socket and consumes its input. Returns false if the connection is lost.
  bool WaitAndConsumeInput(bool writing);
  bool PollSocket(bool writing, std::chrono::milliseconds poll_timeout);
  absl::Status CloseWithError();

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  const std::chrono::seconds timeout_;
  const std::function<bool()> should_continue_;
};

}  // namespace klplan
