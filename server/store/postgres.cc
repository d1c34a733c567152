#include "server/store/postgres.h"

#include <atomic>
#include <thread>

#include "server/operation/log.h"
#include "server/store/postgres_connection.h"

namespace klplan {
namespace {

// Leases use only the database's clock, so clock skew between replicas has no effect.
constexpr Dialect kPostgresDialect = {
    .shared = true,
    .begin_write = "BEGIN",
    .begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    .lock_rows = " FOR UPDATE",
    .skip_locked = " FOR UPDATE SKIP LOCKED",
    .now = "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"};

constexpr int kPostgresWriterCount = 4;
constexpr auto kStatementTimeout = std::chrono::seconds(120);
constexpr auto kPingTimeout = std::chrono::seconds(5);
constexpr auto kPingPeriod = std::chrono::seconds(1);
constexpr auto kReconnectDelay = std::chrono::milliseconds(250);

class PostgresDatabase final : public Database {
 public:
  explicit PostgresDatabase(std::string uri)
      : Database(kPostgresDialect, kPostgresWriterCount), uri_(std::move(uri)) {}

  absl::Status BeginSchemaTransaction(Sql& sql) override {
    KLPLAN_CHECK(sql.Run("SELECT pg_advisory_xact_lock(hashtext('klplan'))"));
    // IF NOT EXISTS would require the CREATE privilege even if the schema exists.
    KLPLAN_TRY(const int64_t found,
               sql.QueryInteger("SELECT count(*) FROM pg_namespace WHERE nspname = 'klplan'"));
    return found > 0 ? absl::OkStatus() : sql.Run("CREATE SCHEMA klplan");
  }

  absl::Status BroadcastNotification(Sql& sql, const ChangeNotification& notification) override {
    return sql.Run("SELECT pg_notify('klplan', encode($1, 'escape'))", {notification});
  }

  void Listen(const std::stop_token& stop, const NotificationListener& listener) override {
    while (true) {
      const absl::Status disconnect_status = ListenUntilDisconnected(stop, listener);
      if (stop.stop_requested()) return;
      if (!is_disconnected_.exchange(true)) {
        Log(Severity::kError, "database_lost", {{"error", GetStatusMessage(disconnect_status)}});
      }
      ++disconnect_count_;
      std::this_thread::sleep_for(kReconnectDelay);
    }
  }

 private:
  absl::StatusOr<std::unique_ptr<Sql>> Connect() override {
    const uint64_t disconnect_count = disconnect_count_;
    if (is_disconnected_) return MakeDatabaseUnreachableError();
    return PostgresConnection::Open(uri_, kStatementTimeout, [this, disconnect_count] {
      return disconnect_count_ == disconnect_count;
    });
  }

  absl::Status ListenUntilDisconnected(const std::stop_token& stop,
                                       const NotificationListener& listener) {
    KLPLAN_TRY(const auto sql, PostgresConnection::Open(uri_, kPingTimeout,
                                                        [&] { return !stop.stop_requested(); }));
    KLPLAN_CHECK(sql->Run("LISTEN klplan"));
    if (is_disconnected_.exchange(false)) Log(Severity::kInfo, "database_back");
    listener(ChangeNotification());  // After LISTEN, so that a full refresh misses no change.
    auto last_ping_time = std::chrono::steady_clock::now();
    while (!stop.stop_requested()) {
      KLPLAN_CHECK(sql->PollNotifications(listener));
      if (std::chrono::steady_clock::now() < last_ping_time + kPingPeriod) continue;
      KLPLAN_CHECK(sql->Run("SELECT 1"));  // Detects a silent network partition.
      last_ping_time = std::chrono::steady_clock::now();
    }
    return absl::OkStatus();
  }

  const std::string uri_;
  std::atomic<bool> is_disconnected_ = false;
  std::atomic<uint64_t> disconnect_count_ = 0;  // Each increment invalidates older connections.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& uri) {
  KLPLAN_CHECK(CheckPostgresUri(uri));
  return std::make_unique<PostgresDatabase>(uri);
}

}  // namespace klplan
