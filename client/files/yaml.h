#pragma once

#include <string>

#include <google/protobuf/message.h>

#include "core/base/status.h"

namespace klplan {

// Fills `message` from YAML with the structure of its JSON form. Returns INVALID_ARGUMENT, with the
// line number, for an unknown or duplicate key or a value of the wrong type.
absl::Status ParseYaml(const std::string& text, google::protobuf::Message& message);
absl::Status ReadYaml(const std::string& path, google::protobuf::Message& message);

}  // namespace klplan
