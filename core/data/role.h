#pragma once

#include <string>

#include <absl/strings/ascii.h>

#include "klplan/v1/model_service.pb.h"

namespace klplan {

// "dynamics", "expert" and so on.
inline std::string GetRoleName(v1::UploadRole role) {
  return absl::AsciiStrToLower(v1::UploadRole_Name(role).substr(std::size("UPLOAD_ROLE")));
}

}  // namespace klplan
