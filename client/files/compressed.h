#pragma once

#include <string>

#include "core/base/status.h"

namespace klplan {

// Decompresses xz and gzip, detected by their magic bytes. Returns other input unchanged.
absl::StatusOr<std::string> DecompressBytes(std::string bytes, size_t max_bytes);

}  // namespace klplan
