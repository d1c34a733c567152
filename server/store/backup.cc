#include "server/store/backup.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <unistd.h>

#include "server/store/postgres.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"

namespace klplan {
namespace {

// Added to every counter: a client may have pinned a version created after the backup, and that
// number must not be reused for another policy.
constexpr int64_t kRestoreCounterOffset = 100'000;

// Identifies `row` by its first two columns, which are unique.
std::string FormatRowName(const TableSchema& table, const SqlRow& row) {
  std::string name = table.name;
  for (size_t i = 0; i < 2 && i + table.checksummed_column_count < row.values.size(); ++i) {
    name += std::visit([](const auto& value) { return fmt::format(" {}", value); }, row.values[i]);
  }
  return name;
}

absl::Status CopyTable(const TableSchema& table, Sql& from, Sql& to, CopyReport& report) {
  KLPLAN_TRY(const int64_t row_count,
             to.QueryInteger(fmt::format("SELECT count(*) FROM {}", table.name)));
  if (row_count > 0) {
    return MakeFailedPreconditionError(
        "The store is not empty. Restore into a new --data-dir or a new database.");
  }
  return from.Query(fmt::format("SELECT * FROM {}", table.name), {}, [&](const SqlRow& row) {
    std::string placeholders = "$1";
    for (size_t i = 2; i <= row.values.size(); ++i) placeholders += fmt::format(", ${}", i);
    bool is_intact = true;
    for (size_t i = 1; i <= table.checksummed_column_count; ++i)
      is_intact = is_intact && row.HasValidChecksum(row.values.size() - i);
    if (!is_intact) report.corrupted_records.push_back(FormatRowName(table, row));
    ++report.record_count;
    return to.Run(fmt::format("INSERT INTO {} VALUES ({})", table.name, placeholders), row.values);
  });
}

absl::StatusOr<CopyReport> CopyStore(Database& source, Database& target, int64_t target_format,
                                     int64_t counter_offset) {
  CopyReport report;
  const auto copy = [&](Sql& from, Sql& to) -> absl::Status {
    KLPLAN_TRY(const int64_t source_format, ReadFormat(from));
    if (source_format > target_format)
      return MakeFailedPreconditionError("The store was migrated meanwhile. Try again.");
    for (const TableSchema& table : GetTableSchemas()) {
      if (table.first_format <= source_format) KLPLAN_CHECK(CopyTable(table, from, to, report));
    }
    if (source_format < target_format) KLPLAN_CHECK(MigrateRows(to, source_format));
    KLPLAN_CHECK(to.Run("UPDATE queue SET lease_end = 0"));
    KLPLAN_CHECK(to.Run("UPDATE counters SET number = number + $1", {counter_offset}));
    return target.BroadcastNotification(to, ChangeNotification());
  };
  KLPLAN_CHECK(PrepareSchema(target, target_format));
  KLPLAN_CHECK(target.RunTransaction([&](Sql& to) {
    return source.RunWithConnection([&](Sql& from) {
      return from.RunTransaction(source.dialect().begin_snapshot, [&] { return copy(from, to); });
    });
  }));
  return report;
}

absl::StatusOr<int64_t> ReadSourceFormat(Database& source, const std::string& name) {
  int64_t format = 0;
  absl::Status status = source.RunWithConnection([&](Sql& sql) -> absl::Status {
    KLPLAN_TRY(format, ReadFormat(sql));
    return format > 0 ? absl::OkStatus() : absl::DataLossError("It has no format number.");
  });
  if (status.ok()) return format;
  if (!absl::IsInternal(status) && !absl::IsDataLoss(status)) return status;
  return MakeFailedPreconditionError("{} cannot be read as a klplan store. Is it the right one? {}",
                                     name, GetStatusMessage(status));
}

}  // namespace

absl::StatusOr<CopyReport> BackUpStore(const StoreLocation& location,
                                       const std::filesystem::path& file) {
  const bool is_sqlite = location.uri.empty();
  KLPLAN_TRY(
      const std::unique_ptr<Database> source,
      is_sqlite ? OpenSqliteFile(location.data_dir / kSqliteFile) : OpenPostgres(location.uri));
  // The backup keeps that format, so that the release that wrote the store can restore it.
  KLPLAN_TRY(const int64_t format,
             ReadSourceFormat(*source, is_sqlite ? location.data_dir.string() : "The database"));
  std::error_code error;
  if (std::filesystem::exists(file, error)) {
    return MakeFailedPreconditionError("{} exists already. Choose another name.", file.string());
  }
  const auto make_write_error = [&] {
    return MakeFailedPreconditionError("Cannot write {}: {}. Choose another place.", file.string(),
                                       std::error_code(errno, std::generic_category()).message());
  };
  std::string temporary_path = file.string() + ".partial-XXXXXX";
  const int descriptor = mkostemp(temporary_path.data(), O_CLOEXEC);  // Mode 0600.
  if (descriptor < 0) return make_write_error();
  close(descriptor);
  const absl::Cleanup remove_temporary_file = [&] {
    std::filesystem::remove(temporary_path, error);
  };
  KLPLAN_TRY(CopyReport report, CopyStore(*source, *OpenSqliteFile(temporary_path), format, 0));
  if (std::rename(temporary_path.c_str(), file.c_str()) != 0) return make_write_error();
  KLPLAN_CHECK(SyncDirectory(std::filesystem::absolute(file).parent_path()));
  return report;
}

absl::StatusOr<CopyReport> RestoreStore(const std::filesystem::path& file,
                                        const StoreLocation& location) {
  const std::unique_ptr<Database> source = OpenSqliteFile(file);
  KLPLAN_CHECK(ReadSourceFormat(*source, file.string()).status());
  KLPLAN_TRY(const std::unique_ptr<Database> target, OpenDatabase(location));
  return CopyStore(*source, *target, kStoreFormat, kRestoreCounterOffset);
}

}  // namespace klplan
