#include "server/store/schema.h"

#include <array>

namespace klplan {
namespace {

constexpr auto kTables = std::to_array<TableSchema>({
    // These two outlive a model, so that numbers are never reused and retries stay idempotent.
    {"counters", 0, "name BYTEA PRIMARY KEY, number BIGINT NOT NULL"},
    {"requests", 1, "digest BYTEA PRIMARY KEY, second BIGINT NOT NULL, response BYTEA NOT NULL"},
    {"grants", 1, "name BYTEA PRIMARY KEY, record BYTEA NOT NULL"},
    {"models", 1, "id BYTEA NOT NULL UNIQUE, key BIGINT PRIMARY KEY, spec BYTEA NOT NULL"},
    {"uploads", 1,
     "model BIGINT NOT NULL REFERENCES models ON DELETE CASCADE, id BIGINT NOT NULL, "
     "parts BIGINT NOT NULL, transitions BIGINT NOT NULL, info BYTEA NOT NULL, "
     "PRIMARY KEY (model, id)"},
    {"parts", 1,
     "model BIGINT NOT NULL, upload BIGINT NOT NULL, part BIGINT NOT NULL, digest BYTEA NOT NULL, "
     "source BYTEA NOT NULL, content BYTEA NOT NULL, PRIMARY KEY (model, upload, part), "
     "UNIQUE (model, digest), FOREIGN KEY (model, upload) REFERENCES uploads ON DELETE CASCADE"},
    {"embeddings", 1,
     "model BIGINT NOT NULL REFERENCES models ON DELETE CASCADE, serial BIGINT NOT NULL, "
     "fit_key BYTEA NOT NULL, record BYTEA NOT NULL, PRIMARY KEY (model, fit_key)"},
    {"solves", 1,
     "model BIGINT NOT NULL REFERENCES models ON DELETE CASCADE, id BIGINT PRIMARY KEY, "
     "info BYTEA NOT NULL, UNIQUE (model, id)"},
    // The solves that have not ended. `claims` is the fencing token of the current lease.
    {"queue", 1,
     "model BIGINT NOT NULL, solve BIGINT PRIMARY KEY REFERENCES solves ON DELETE CASCADE, "
     "claims BIGINT NOT NULL, releases BIGINT NOT NULL, lease_end BIGINT NOT NULL, "
     "progress BYTEA NOT NULL, record BYTEA NOT NULL, UNIQUE (model, solve)"},
    {"policies", 2,
     "model BIGINT NOT NULL REFERENCES models ON DELETE CASCADE, version BIGINT NOT NULL, "
     "solve_key BYTEA NOT NULL, info BYTEA NOT NULL, record BYTEA NOT NULL, "
     "PRIMARY KEY (model, version)"},
    {"served", 1,
     "model BIGINT NOT NULL REFERENCES models ON DELETE CASCADE, task BYTEA NOT NULL, "
     "choice BYTEA NOT NULL, PRIMARY KEY (model, task)"},
    {"unchecked_policies", 0,
     "model BIGINT NOT NULL, version BIGINT NOT NULL, PRIMARY KEY (model, version), "
     "FOREIGN KEY (model, version) REFERENCES policies ON DELETE CASCADE",
     2},
});

}  // namespace

std::span<const TableSchema> GetTableSchemas() { return kTables; }

absl::StatusOr<int64_t> ReadFormat(Sql& sql) {
  KLPLAN_TRY(const int64_t found, sql.QueryInteger("SELECT version FROM format"));
  if (found <= kStoreFormat) return found;
  return MakeFailedPreconditionError(
      "The store has format {}, and this klplan reads up to {}. Use a newer klplan.", found,
      kStoreFormat);
}

absl::Status MigrateRows(Sql& sql, int64_t old_format) {
  if (old_format != 1) return absl::OkStatus();
  // These cached fits have the keys of an earlier algorithm revision, so no solve would find them.
  KLPLAN_CHECK(sql.Run("DELETE FROM embeddings"));
  return sql.Run("INSERT INTO unchecked_policies SELECT model, version FROM policies");
}

absl::Status PrepareSchema(Database& database, int64_t format) {
  return database.RunTransaction([&](Sql& sql) -> absl::Status {
    KLPLAN_CHECK(database.BeginSchemaTransaction(sql));
    KLPLAN_CHECK(sql.Run("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)"));
    KLPLAN_TRY(const int64_t old_format, ReadFormat(sql));  // Zero in an empty database.
    if (old_format >= format) return absl::OkStatus();
    for (const TableSchema& table : kTables) {
      if (table.first_format <= old_format || table.first_format > format) continue;
      KLPLAN_CHECK(sql.Run(fmt::format("CREATE TABLE {} ({})", table.name, table.columns)));
    }
    if (old_format == 0) KLPLAN_CHECK(sql.Run("CREATE INDEX requests_by_age ON requests (second)"));
    KLPLAN_CHECK(MigrateRows(sql, old_format));
    KLPLAN_CHECK(sql.Run("DELETE FROM format"));
    return sql.Run("INSERT INTO format VALUES ($1)", {format});
  });
}

}  // namespace klplan
