#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace klplan {

// Reads a file, or standard input for "-". Returns INVALID_ARGUMENT above `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes);

// Strips a byte-order mark. Returns INVALID_ARGUMENT for UTF-16 or binary data.
absl::StatusOr<std::string_view> GetTextContent(std::string_view text);

// Escapes `path` to valid UTF-8, as protobuf strings require.
std::string FormatSourceName(const std::string& path);

// Reads the whole of `text` as a number, which may be infinite or NaN.
std::optional<double> ParseNumber(std::string_view text);

// Returns `text` quoted, truncated and escaped, for an error message.
std::string QuoteText(std::string_view text);

}  // namespace klplan
