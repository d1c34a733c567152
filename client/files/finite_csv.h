// The files of finite models.
#pragma once

#include <string>

#include "core/base/status.h"
#include "klplan/v1/model_service.pb.h"

namespace klplan {

// Parses CSV, and for a graph also a headerless edge list, DIMACS or a Moving AI map. Errors
// include the line number.
absl::StatusOr<v1::Table> ParseFinite(std::string_view text, const v1::ModelSpec& model,
                                      v1::UploadRole role);
// The same from a file, which may be compressed.
absl::StatusOr<v1::Table> ReadFinite(const std::string& path, const v1::ModelSpec& model,
                                     v1::UploadRole role);

}  // namespace klplan
