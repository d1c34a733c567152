// gRPC's Read fails alike at the end of a stream and on an unparsable message. Only parsing clears
// the message, so a marker that no parser produces, field number 0, tells the two apart.
#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/unknown_field_set.h>

namespace klplan {

// Call before each Read into `message`.
inline void SetReadMarker(google::protobuf::Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddVarint(0, 0);
}

// After a failed Read: whether the stream has ended. Otherwise the message was unparsable.
inline bool IsEndOfStream(const google::protobuf::Message& message) {
  const auto& fields = message.GetReflection()->GetUnknownFields(message);
  return !fields.empty() && fields.field(fields.field_count() - 1).number() == 0;
}

}  // namespace klplan
