// Generation, hashing and storage of secrets.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/base/status.h"

namespace klplan {

// 256 random bits, as text.
absl::StatusOr<std::string> GenerateToken();
std::string ComputeSha256(std::string_view text);

absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& file);
// Replaces `file` atomically and durably, with mode 0600.
absl::Status WriteSecret(const std::filesystem::path& file, const std::string& text);
// Reads `file`, first creating it from `generate` if it does not exist.
absl::StatusOr<std::string> ReadOrCreateSecret(
    const std::filesystem::path& file,
    const std::function<absl::StatusOr<std::string>()>& generate);

}  // namespace klplan
