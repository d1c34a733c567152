#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace klplan {

// Writes a file, or standard output for "-". A regular file is replaced atomically and durably.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace klplan
