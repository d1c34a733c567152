// The tables of the store, which are the same in both databases and in a backup.
#pragma once

#include <span>

#include "server/store/database.h"

namespace klplan {

// Incremented whenever an older server would answer differently from a newer store.
inline constexpr int64_t kStoreFormat = 2;

struct TableSchema {
  const char* name;
  size_t checksummed_column_count;  // These are the table's last columns.
  const char* columns;
  int64_t first_format = 1;
};

// In topological order of their foreign keys.
std::span<const TableSchema> GetTableSchemas();

// Creates the tables of `format` in an empty database, or migrates an older one to `format`, in one
// transaction. Returns FAILED_PRECONDITION for a format newer than kStoreFormat.
absl::Status PrepareSchema(Database& database, int64_t format = kStoreFormat);
// Returns the database's format, or FAILED_PRECONDITION if it is newer than kStoreFormat.
absl::StatusOr<int64_t> ReadFormat(Sql& sql);
// Migrates rows of `old_format`, which are in the tables of kStoreFormat.
absl::Status MigrateRows(Sql& sql, int64_t old_format);

}  // namespace klplan
