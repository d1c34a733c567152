#include "server/store/sqlite.h"

#include <cstdio>

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <unistd.h>

#include "server/operation/log.h"

namespace klplan {
namespace {

// The single writer locks the whole database, so rows need no locks. The lease clock is constant,
// because a lease lasts for the lifetime of the only server.
constexpr Dialect kSqliteDialect = {.shared = false,
                                    .begin_write = "BEGIN IMMEDIATE",
                                    .begin_snapshot = "BEGIN",
                                    .lock_rows = "",
                                    .skip_locked = "",
                                    .now = "1"};

using LockFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// The smallest page, and so the smallest database file that has a header.
constexpr uintmax_t kMinDatabaseSize = 512;

absl::Status LogWriteFailure(absl::Status error) {
  Log(Severity::kError, "store_write_failed", {{"reason", GetStatusMessage(error)}});
  return error;
}

std::string GetErrnoMessage() { return std::error_code(errno, std::generic_category()).message(); }

class SqliteConnection final : public Sql {
 public:
  absl::Status Open(const std::filesystem::path& file, int flags) {
    sqlite3* opened = nullptr;
    const int result = sqlite3_open_v2(file.c_str(), &opened, flags, nullptr);
    connection_.reset(opened);
    KLPLAN_CHECK(ConvertResultCode(result));
    sqlite3_busy_timeout(opened, 5000);
    return ExecuteScript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  }

  absl::Status ExecuteScript(const char* statements) {
    return ConvertResultCode(
        sqlite3_exec(connection_.get(), statements, nullptr, nullptr, nullptr));
  }

  absl::Status Query(const std::string& statement, const SqlValues& values,
                     const RowReader& reader) override {
    sqlite3_stmt* prepared = nullptr;
    KLPLAN_CHECK(ConvertResultCode(
        sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &prepared, nullptr)));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
    for (size_t i = 0; i < values.size(); ++i)
      KLPLAN_CHECK(ConvertResultCode(BindValue(prepared, i, values[i])));
    int result = sqlite3_step(prepared);
    for (; result == SQLITE_ROW; result = sqlite3_step(prepared)) {
      if (reader) KLPLAN_CHECK(reader(ReadRow(prepared)));
    }
    return ConvertResultCode(result);
  }

  bool IsReusable() override { return sqlite3_get_autocommit(connection_.get()) != 0; }

 private:
  static int BindValue(sqlite3_stmt* statement, size_t position, const SqlValue& value) {
    // SQLite treats $2 as a parameter name, not as index 2.
    const int index =
        sqlite3_bind_parameter_index(statement, fmt::format("${}", position + 1).c_str());
    const auto* bytes = std::get_if<std::string_view>(&value);
    if (bytes == nullptr) return sqlite3_bind_int64(statement, index, std::get<int64_t>(value));
    return sqlite3_bind_blob64(statement, index, bytes->empty() ? "" : bytes->data(), bytes->size(),
                               SQLITE_STATIC);
  }

  static SqlRow ReadRow(sqlite3_stmt* statement) {
    SqlRow row;
    for (int i = 0; i < sqlite3_column_count(statement); ++i) {
      if (sqlite3_column_type(statement, i) == SQLITE_INTEGER) {
        row.values.emplace_back(int64_t{sqlite3_column_int64(statement, i)});
      } else {
        const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, i));
        row.values.emplace_back(std::string_view(data, sqlite3_column_bytes(statement, i)));
      }
    }
    return row;
  }

  absl::Status ConvertResultCode(int result) const {
    if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
    // sqlite3_system_errno is not set when COMMIT fails.
    const int cause = result == SQLITE_IOERR ? errno : 0;
    if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT) {
      return LogWriteFailure(MakeDiskFullError());
    }
    if (cause == EFBIG) {
      return LogWriteFailure(absl::ResourceExhaustedError(
          "The store's file has reached the file size limit, and nothing was changed. Raise "
          "`ulimit -f` for the server, and try again."));
    }
    const char* reason = sqlite3_errmsg(connection_.get());
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) {
      return MakeError(absl::StatusCode::kDataLoss, "The store is damaged: {}. Restore a backup.",
                       reason);
    }
    return MakeError(absl::StatusCode::kInternal, "The store failed: {}.", reason);
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
};

class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(std::filesystem::path file, LockFile lock)
      : Database(kSqliteDialect, 1), file_(std::move(file)), lock_(std::move(lock)) {}
  ~SqliteDatabase() override { CloseConnections(); }

 private:
  absl::StatusOr<std::unique_ptr<Sql>> Connect() override {
    auto sql = std::make_unique<SqliteConnection>();
    KLPLAN_CHECK(sql->Open(file_, SQLITE_OPEN_READWRITE));
    if (lock_) {
      KLPLAN_CHECK(sql->ExecuteScript(
          "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864; PRAGMA "
          "secure_delete = FAST"));
    }
    return sql;
  }

  const std::filesystem::path file_;
  const LockFile lock_;
};

// Creates `file` atomically with its header, so a shorter file always indicates corruption.
absl::Status CreateDatabaseFile(const std::filesystem::path& file) {
  const std::string temporary_path = file.string() + ".partial";
  // SQLite would replay the log of a deleted database into the new one.
  for (const std::string& stale : {temporary_path, temporary_path + "-journal",
                                   file.string() + "-journal", file.string() + "-wal"}) {
    std::error_code error;
    std::filesystem::remove(stale, error);
    if (error) return MakeFailedPreconditionError("Cannot remove {}: {}.", stale, error.message());
  }
  {
    SqliteConnection connection;
    KLPLAN_CHECK(connection.Open(temporary_path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
    KLPLAN_CHECK(
        connection.ExecuteScript("PRAGMA page_size = 16384; VACUUM"));  // Writes the header.
  }
  if (std::rename(temporary_path.c_str(), file.c_str()) != 0) {
    return MakeFailedPreconditionError("Cannot create {}: {}.", file.string(), GetErrnoMessage());
  }
  return SyncDirectory(file.parent_path());
}

// SQLite would open an empty file as a new database, and delete its write-ahead log.
absl::Status PrepareDatabaseFile(const std::filesystem::path& file) {
  std::error_code error;
  if (std::filesystem::symlink_status(file, error).type() ==
      std::filesystem::file_type::not_found) {
    return CreateDatabaseFile(file);
  }
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error)
    return MakeFailedPreconditionError("Cannot open {}: {}.", file.string(), error.message());
  if (size >= kMinDatabaseSize) return absl::OkStatus();
  return MakeError(
      absl::StatusCode::kDataLoss,
      "The store is damaged: {} has {} bytes. Restore a backup into a new --data-dir, or "
      "remove the file to start with an empty store.",
      file.string(), size);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::filesystem::path& directory) {
  std::error_code error;
  if (std::filesystem::create_directories(directory, error)) {
    std::filesystem::permissions(directory, std::filesystem::perms::owner_all, error);
    KLPLAN_CHECK(SyncDirectory(directory / ".."));
  }
  LockFile lock(std::fopen((directory / "lock").c_str(), "we"), std::fclose);
  if (!lock) {
    return MakeFailedPreconditionError("Cannot write in {}: {}. Choose another --data-dir.",
                                       directory.string(),
                                       error ? error.message() : GetErrnoMessage());
  }
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) != 0) {
    return MakeFailedPreconditionError(
        "Another klplan-server is using {}. Stop it, or choose another --data-dir.",
        directory.string());
  }
  const std::filesystem::path file = std::filesystem::absolute(directory) / kSqliteFile;
  KLPLAN_CHECK(PrepareDatabaseFile(file));
  return std::make_unique<SqliteDatabase>(file, std::move(lock));
}

std::unique_ptr<Database> OpenSqliteFile(const std::filesystem::path& file) {
  // SQLite reads a name that starts with "file:" as a URI.
  return std::make_unique<SqliteDatabase>(std::filesystem::absolute(file),
                                          LockFile(nullptr, std::fclose));
}

absl::Status SyncDirectory(const std::filesystem::path& directory) {
  const int descriptor = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some file systems cannot sync a directory, and return EINVAL.
  const bool synced = descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL);
  absl::Status status = synced ? absl::OkStatus()
                               : MakeFailedPreconditionError("Cannot sync {}: {}.",
                                                             directory.string(), GetErrnoMessage());
  if (descriptor >= 0) close(descriptor);
  return status;
}

}  // namespace klplan
