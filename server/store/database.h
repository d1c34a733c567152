// The SQL dialects of SQLite and PostgreSQL, and their connection pools.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>

#include "server/store/sql.h"

namespace klplan {

struct Dialect {
  bool shared;                 // Whether several servers can use the database at once.
  const char* begin_write;     // Starts a transaction.
  const char* begin_snapshot;  // Starts a read transaction on a consistent snapshot.
  const char* lock_rows;       // A SELECT suffix that locks the selected rows.
  const char* skip_locked;     // Like lock_rows, but skips rows that are already locked.
  const char* now;             // The lease clock, in milliseconds.
};

// An opaque payload that Store interprets. An empty one means that notifications may have been
// lost.
using ChangeNotification = std::string;
using NotificationListener = std::function<void(const ChangeNotification&)>;

// Readers never wait for writers. Thread-safe.
class Database {
 public:
  using Operation = std::function<absl::Status(Sql&)>;

  Database(Dialect dialect, int writer_count) : dialect_(dialect), writer_pool_(writer_count) {}
  virtual ~Database() = default;

  const Dialect& dialect() const { return dialect_; }

  // Runs `operation` in autocommit mode.
  absl::Status RunWithConnection(const Operation& operation) {
    return RunWithPooledConnection(reader_pool_, operation);
  }
  // Runs `operation` in one transaction, which is durable when this returns.
  absl::Status RunTransaction(const Operation& operation);

  // Called at the start of the schema transaction, to serialise it across servers.
  virtual absl::Status BeginSchemaTransaction(Sql& /*sql*/) { return absl::OkStatus(); }
  // Notifies every listening server if the transaction commits.
  virtual absl::Status BroadcastNotification(Sql& /*sql*/,
                                             const ChangeNotification& /*notification*/) {
    return absl::OkStatus();
  }
  // Forwards notifications to `listener` until `stop`. Returns immediately for an unshared
  // database.
  virtual void Listen(const std::stop_token& /*stop*/, const NotificationListener& /*listener*/) {}

 protected:
  // For derived destructors, where connections must close before their dependencies.
  void CloseConnections();

 private:
  virtual absl::StatusOr<std::unique_ptr<Sql>> Connect() = 0;

  struct Pool {
    explicit Pool(int size) : available_count(size) {}

    int available_count;
    std::vector<std::unique_ptr<Sql>> idle;
    std::condition_variable connection_released;
  };

  absl::Status RunWithPooledConnection(Pool& pool, const Operation& operation);

  const Dialect dialect_;
  std::mutex mutex_;  // Guards the pools. Never held during a statement.
  Pool reader_pool_{4};
  Pool writer_pool_;
};

}  // namespace klplan
