#include "server/store/database.h"

#include <absl/cleanup/cleanup.h>

namespace klplan {

absl::Status Database::RunTransaction(const Operation& operation) {
  return RunWithPooledConnection(writer_pool_, [&](Sql& sql) {
    return sql.RunTransaction(dialect_.begin_write, [&] { return operation(sql); });
  });
}

void Database::CloseConnections() {
  const std::scoped_lock lock(mutex_);
  reader_pool_.idle.clear();
  writer_pool_.idle.clear();
}

absl::Status Database::RunWithPooledConnection(Pool& pool, const Operation& operation) {
  std::unique_ptr<Sql> sql;
  {
    std::unique_lock lock(mutex_);
    pool.connection_released.wait(lock, [&] { return pool.available_count > 0; });
    --pool.available_count;
    if (!pool.idle.empty()) {
      sql = std::move(pool.idle.back());
      pool.idle.pop_back();
    }
  }
  const absl::Cleanup release_connection = [&] {
    // Closing the connection rolls back a transaction that an exception left open.
    if (sql && !sql->IsReusable()) sql.reset();
    const std::scoped_lock lock(mutex_);
    if (sql) pool.idle.push_back(std::move(sql));
    ++pool.available_count;
    pool.connection_released.notify_one();
  };
  if (!sql || !sql->IsReusable()) {
    KLPLAN_TRY(sql, Connect());
  }
  return operation(*sql);
}

}  // namespace klplan
