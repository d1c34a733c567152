#pragma once

#include "server/backend.h"

namespace klplan {

// Returns the serialised policy file of the version `name`.
absl::StatusOr<std::string> ExportPolicyFile(Backend& backend, const PolicyName& name);

}  // namespace klplan
