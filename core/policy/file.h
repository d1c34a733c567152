// The file that `klplan export` writes. Numbers are little-endian.
//
//   8 bytes  "\x89KLPLAN\n"
//   8 bytes  the format version
//   8 bytes  the length of the body
//   body     a klplan.stored.v1.PolicyFile
//   8 bytes  the XXH64 hash of all that comes before, with seed 0
#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "klplan/stored/v1/policy_file.pb.h"

namespace klplan {

// Rises whenever an older reader would answer differently from a newer file.
inline constexpr uint64_t kPolicyFileFormat = 2;
// Protobuf reads no more.
inline constexpr size_t kMaxPolicyFileBytes = (size_t{2} << 30U) - 1;

absl::StatusOr<std::string> EncodePolicyFile(const stored::v1::PolicyFile& body);

// Takes any bytes. Rejects another kind of file, a newer format and corrupt data. FromProto checks
// the rest.
absl::StatusOr<stored::v1::PolicyFile> DecodePolicyFile(std::string_view bytes);

}  // namespace klplan
