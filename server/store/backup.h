// Backup and restore. A backup is one SQLite file, for either database.
#pragma once

#include <filesystem>

#include "server/store/store.h"

namespace klplan {

// Backup and restore copy corrupted records unchanged, and list them here.
struct CopyReport {
  int64_t record_count = 0;
  std::vector<std::string> corrupted_records;
};

// Writes a consistent snapshot while the store is in use. Creates `file` atomically, and fails if
// it exists.
absl::StatusOr<CopyReport> BackUpStore(const StoreLocation& location,
                                       const std::filesystem::path& file);

// Restores a backup into an empty store, atomically.
absl::StatusOr<CopyReport> RestoreStore(const std::filesystem::path& file,
                                        const StoreLocation& location);

}  // namespace klplan
