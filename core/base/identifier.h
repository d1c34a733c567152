#pragma once

#include <algorithm>
#include <string>

#include <absl/strings/ascii.h>

#include "core/base/status.h"

namespace klplan {

// The rule for model IDs, task names and labels.
inline absl::Status CheckIdentifier(const char* kind, const std::string& name) {
  constexpr size_t kMaxIdentifierLength = 128;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxIdentifierLength &&
      std::ranges::all_of(name, is_allowed)) {
    return absl::OkStatus();
  }
  return MakeInvalidArgumentError(
      "The {} \"{:.128}\" must be 1 to {} letters, digits, '.', '_' or '-'.", kind, name,
      kMaxIdentifierLength);
}

}  // namespace klplan
