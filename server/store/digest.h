#pragma once

#include <string>
#include <string_view>

#include <google/protobuf/message_lite.h>

namespace klplan {

// A 128-bit non-cryptographic hash in hexadecimal, for checksums and deduplication.
std::string ComputeDigest(std::string_view bytes);

// Returns identical bytes for equal messages, regardless of map order.
std::string SerializeDeterministically(const google::protobuf::MessageLite& message);

}  // namespace klplan
