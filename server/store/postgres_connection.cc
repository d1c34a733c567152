#include "server/store/postgres_connection.h"

#include <array>

#include <absl/strings/ascii.h>
#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

namespace klplan {
namespace {

constexpr Oid kByteaType = 17;
constexpr Oid kInt8Type = 20;
constexpr int kBinaryFormat = 1;
constexpr auto kPollInterval = std::chrono::milliseconds(100);

// An acknowledged commit must be durable regardless of the database's default, and a suspended
// replica must not retain its locks.
constexpr const char* kSessionSettings = R"sql(
  SELECT set_config('search_path', 'klplan', false),
         set_config('default_transaction_isolation', 'read committed', false),
         set_config('client_min_messages', 'error', false),
         set_config('lock_timeout', '30s', false),
         set_config('idle_in_transaction_session_timeout', '10s', false),
         set_config('tcp_keepalives_idle', '10', false),
         set_config('tcp_keepalives_interval', '2', false),
         CASE WHEN current_setting('synchronous_commit') = 'off'
              THEN set_config('synchronous_commit', 'on', false) END)sql";

using PostgresResult = std::unique_ptr<PGresult, void (*)(PGresult*)>;

SqlRow ReadPostgresRow(const PGresult* result) {
  SqlRow row;
  for (int i = 0; i < PQnfields(result); ++i) {
    const std::string_view bytes(PQgetvalue(result, 0, i), PQgetlength(result, 0, i));
    if (PQftype(result, i) == kByteaType) {
      row.values.emplace_back(bytes);
      continue;
    }
    uint64_t integer = 0;  // Big-endian, of any width. Stored integers are non-negative.
    for (const char byte : bytes) integer = integer << 8U | static_cast<unsigned char>(byte);
    row.values.emplace_back(static_cast<int64_t>(integer));
  }
  return row;
}

// The codes are those of appendix A of PostgreSQL's manual.
absl::Status MakePostgresError(const PGresult* result) {
  const char* code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* reason = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  if (code == nullptr || reason == nullptr) return MakeDatabaseUnreachableError();
  const std::string_view state = code;
  if (state == "53100") return MakeDiskFullError();
  if (state == "XX001" || state == "XX002") {
    return MakeError(absl::StatusCode::kDataLoss, "The store is damaged: {}. Restore a backup.",
                     reason);
  }
  // Connections, transaction states, deadlocks, resources, lock timeouts and shutdowns.
  for (const char* transient_prefix : {"08", "25", "40", "53", "55P03", "57"}) {
    if (state.starts_with(transient_prefix)) {
      return MakeError(absl::StatusCode::kUnavailable, "The database is not ready: {}. Try again.",
                       reason);
    }
  }
  return MakeError(absl::StatusCode::kInternal, "The store failed: {}.", reason);
}

}  // namespace

absl::Status CheckPostgresUri(const std::string& uri) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(uri.c_str(), nullptr), PQconninfoFree);
  bool is_valid = options && (uri.starts_with("postgresql://") || uri.starts_with("postgres://"));
  for (const PQconninfoOption* option = options.get(); is_valid && option->keyword != nullptr;
       ++option) {
    // An unescaped @ or / in a password moves its remainder into these fields, which libpq's errors
    // include.
    const std::string_view key = option->keyword;
    if (option->val != nullptr && (key == "host" || key == "port" || key == "dbname")) {
      is_valid = !std::string_view(option->val).contains('@');
    }
  }
  if (is_valid) return absl::OkStatus();
  return MakeInvalidArgumentError(
      "--store must be a URI such as postgresql://USER:PASSWORD@HOST/DATABASE, with any @, / or % "
      "in the password written as %40, %2F or %25.");
}

absl::Status MakeDatabaseUnreachableError() {
  return absl::UnavailableError("The server cannot reach its database. Try again later.");
}

PostgresConnection::PostgresConnection(pg_conn* connection, std::chrono::seconds timeout,
                                       std::function<bool()> should_continue)
    : connection_(connection, PQfinish),
      timeout_(timeout),
      should_continue_(std::move(should_continue)) {}

absl::StatusOr<std::unique_ptr<PostgresConnection>> PostgresConnection::Open(
    const std::string& uri, std::chrono::seconds timeout, std::function<bool()> should_continue) {
  // The URI comes last, so that it overrides the others.
  const std::array<const char*, 5> keys = {"connect_timeout", "target_session_attrs",
                                           "fallback_application_name", "dbname", nullptr};
  const std::array<const char*, 5> values = {"5", "read-write", "klplan", uri.c_str(), nullptr};
  PGconn* const opened = PQconnectdbParams(keys.data(), values.data(), 1);
  std::unique_ptr<PostgresConnection> sql(
      new PostgresConnection(opened, timeout, std::move(should_continue)));
  if (PQstatus(opened) != CONNECTION_OK || PQsetnonblocking(opened, 1) != 0) {
    return MakeError(absl::StatusCode::kUnavailable, "The server cannot reach its database: {}",
                     std::string(absl::StripAsciiWhitespace(PQerrorMessage(opened))));
  }
  // By default libpq prints server notices to stderr, interleaved with the log.
  PQsetNoticeProcessor(opened, [](void*, const char*) {}, nullptr);
  KLPLAN_CHECK(sql->Run(kSessionSettings));
  return sql;
}

absl::Status PostgresConnection::Query(const std::string& statement, const SqlValues& values,
                                       const RowReader& reader) {
  if (!connection_ || !SendStatement(statement, values)) return CloseWithError();
  absl::Status status;
  while (true) {
    while (PQisBusy(connection_.get()) != 0) {
      if (!WaitAndConsumeInput(false)) return CloseWithError();
    }
    const PostgresResult result(PQgetResult(connection_.get()), PQclear);
    if (!result) return status;
    const ExecStatusType kind = PQresultStatus(result.get());
    if (kind == PGRES_SINGLE_TUPLE) {
      if (reader && status.ok()) status = reader(ReadPostgresRow(result.get()));
    } else if (kind != PGRES_TUPLES_OK && kind != PGRES_COMMAND_OK) {
      status.Update(MakePostgresError(result.get()));
    }
  }
}

bool PostgresConnection::IsReusable() {
  // The socket of an idle connection becomes readable when the server shuts down.
  return connection_ && should_continue_() && !PollSocket(false, {}) &&
         PQtransactionStatus(connection_.get()) == PQTRANS_IDLE;
}

absl::Status PostgresConnection::PollNotifications(const NotificationListener& listener) {
  const auto dispatch_notifications = [&] {
    while (PGnotify* const pg_notification = PQnotifies(connection_.get())) {
      const ChangeNotification notification = pg_notification->extra;
      PQfreemem(pg_notification);
      listener(notification);
    }
  };
  dispatch_notifications();
  if (PollSocket(false, kPollInterval) && PQconsumeInput(connection_.get()) == 0)
    return CloseWithError();
  dispatch_notifications();
  return absl::OkStatus();
}

bool PostgresConnection::SendStatement(const std::string& statement, const SqlValues& values) {
  std::vector<uint64_t> integers(values.size());
  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> lengths;
  for (size_t i = 0; i < values.size(); ++i) {
    std::string_view bytes(reinterpret_cast<const char*>(&integers[i]), sizeof(uint64_t));
    if (const auto* integer = std::get_if<int64_t>(&values[i])) {
      integers[i] = htobe64(*integer);
      types.push_back(kInt8Type);
    } else {
      bytes = std::get<std::string_view>(values[i]);
      types.push_back(kByteaType);
    }
    data.push_back(bytes.empty() ? "" : bytes.data());  // Null would mean NULL.
    lengths.push_back(static_cast<int>(bytes.size()));
  }
  const std::vector<int> formats(values.size(), kBinaryFormat);
  if (PQsendQueryParams(connection_.get(), statement.c_str(), static_cast<int>(values.size()),
                        types.data(), data.data(), lengths.data(), formats.data(),
                        kBinaryFormat) == 0) {
    return false;
  }
  // A backup would otherwise hold a whole table in memory.
  if (PQsetSingleRowMode(connection_.get()) == 0) return false;
  int flush_result = PQflush(connection_.get());
  while (flush_result == 1 && WaitAndConsumeInput(true)) flush_result = PQflush(connection_.get());
  return flush_result == 0;
}

bool PostgresConnection::WaitAndConsumeInput(bool writing) {
  for (auto remaining_polls = timeout_ / kPollInterval; remaining_polls > 0; --remaining_polls) {
    if (PollSocket(writing, kPollInterval)) return PQconsumeInput(connection_.get()) != 0;
    if (!should_continue_()) break;
  }
  return false;
}

bool PostgresConnection::PollSocket(bool writing, std::chrono::milliseconds poll_timeout) {
  pollfd socket{.fd = PQsocket(connection_.get()), .events = POLLIN, .revents = 0};
  if (writing) socket.events |= POLLOUT;
  return socket.fd < 0 || poll(&socket, 1, static_cast<int>(poll_timeout.count())) > 0;
}

absl::Status PostgresConnection::CloseWithError() {
  connection_.reset();
  return MakeDatabaseUnreachableError();
}

}  // namespace klplan
