// The store that replicas share.
#pragma once

#include "server/store/database.h"

namespace klplan {

// Connects on first use. While Listen runs, detects disconnection, and then fails every call
// immediately with UNAVAILABLE until it reconnects.
absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& uri);

}  // namespace klplan
