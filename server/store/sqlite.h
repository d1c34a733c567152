// The store of one server, in a directory.
#pragma once

#include <filesystem>

#include "server/store/database.h"

namespace klplan {

inline constexpr const char* kSqliteFile = "klplan.db";

// Opens or creates the database in a directory, which it locks against other servers.
absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::filesystem::path& directory);

// Opens a file that exists, without that lock and in whichever journal mode it has.
std::unique_ptr<Database> OpenSqliteFile(const std::filesystem::path& file);

// Makes the entries of `directory` durable.
absl::Status SyncDirectory(const std::filesystem::path& directory);

}  // namespace klplan
